#pragma once

#include "compile/passes.hpp"
#include "compile/rows/row_plan.hpp"

namespace gyre {

/// Hoists and sinks in a loop: marks each instruction as before, inside or after the steps, and sorts them so.
void mark_phases(RowPlan& plan, const Passes& passes);

/// Drops dead instructions, and joins pairs that one kernel can do.
void combine_instructions(RowPlan& plan);

/// Copy elision: writes values where they are wanted instead of copying them there, and updates states in place.
void elide_copies(RowPlan& plan);

/// Groups the instructions into stages, and marks the buffers that live within one.
void assign_stages(RowPlan& plan);

}  // namespace gyre
