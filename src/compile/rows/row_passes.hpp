#pragma once

#include "compile/passes.hpp"
#include "compile/rows/row_plan.hpp"

namespace gyre {

/// Hoists and sinks in a loop: marks each instruction as before, inside or after the steps, and sorts them so.
void mark_phases(RowPlan& plan, const Passes& passes);

void drop_dead_instructions(RowPlan& plan);
/// Does that, and joins each product to the addition that follows it.
void combine_instructions(RowPlan& plan);

/// Reorders each phase so that instructions with one extent come together, in as few runs as it can.
void order_for_fusion(RowPlan& plan, const Target& target);

/// Copy elision: writes values where they are wanted instead of copying them there, and updates states in place.
void elide_copies(RowPlan& plan);
/// After that: computes the values that lead from a state to its next value in its place too.
void reuse_states(RowPlan& plan);

/// Finds the independent parts of a row's recurrence, if it is large enough to be worth splitting.
void split_into_groups(RowPlan& plan);
/// After `assign_stages`: has the groups share the buffers that they use only while they run.
void share_buffers_among_groups(RowPlan& plan);

/// After `assign_stages`: marks the loads and stores of a loop that need not copy.
void mark_transfers_in_place(RowPlan& plan);

/// Marks the fused regions, in the order that the instructions have, and the buffers that stay within one.
void mark_regions(RowPlan& plan, const Target& target);

/// After that, in a block: has a buffer lie in the memory of a result that is written only once it is dead.
void borrow_results(RowPlan& plan);

/// Groups the instructions into stages, and marks the buffers that live within one.
void assign_stages(RowPlan& plan);

}  // namespace gyre
