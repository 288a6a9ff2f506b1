#pragma once

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/codegen/loop_writer.hpp"

namespace gyre::cpu {

/// For a product that `can_generate` accepts. `Call::views` has the weights after its views.
WrittenKernel write_product(Assembler& assembler, const RowPlan& plan, const RowInstruction& product);

}  // namespace gyre::cpu
