#pragma once

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/codegen/x86_loops.hpp"

namespace gyre::cpu {

/// Writes the `Kernel` of a product that `can_generate` accepts. Gives its views; `Call::views` has the weights after
/// them.
std::vector<RowView> write_product(Assembler& assembler, VectorWriter& vectors, const RowPlan& plan,
                                   const RowInstruction& product);

}  // namespace gyre::cpu
