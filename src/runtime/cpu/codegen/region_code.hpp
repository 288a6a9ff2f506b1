#pragma once

#include "runtime/cpu/codegen/element_code.hpp"
#include "runtime/cpu/codegen/x86_loops.hpp"

namespace gyre::cpu {

/// Writes the `Kernel` of a region. Gives the views whose first lines it expects in `Call::views`.
std::vector<RowView> write_region(Assembler& assembler, VectorWriter& vectors, const RowPlan& plan,
                                  std::span<const RowInstruction> region);

}  // namespace gyre::cpu
