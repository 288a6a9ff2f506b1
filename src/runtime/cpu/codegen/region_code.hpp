#pragma once

#include "runtime/cpu/codegen/element_code.hpp"
#include "runtime/cpu/codegen/loop_writer.hpp"

namespace gyre::cpu {

WrittenKernel write_region(Assembler& assembler, const RowPlan& plan, std::span<const RowInstruction> region);

}  // namespace gyre::cpu
