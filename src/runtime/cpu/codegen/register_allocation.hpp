#pragma once

#include "runtime/cpu/codegen/assembler.hpp"

namespace gyre::cpu {

/// What vector code finds around it in a kernel.
struct VectorFrame {
  /// By `VectorAddress::pointer`.
  std::span<const Place> pointers;
  /// The first registers are reserved, this many of them.
  int reserved = 0;
  /// Where vectors that have no register go, in bytes from the stack pointer.
  int spill_offset = 0;
};

/// Gives the bytes that the code needs from `spill_offset` on.
int write_vector_code(Assembler& assembler, const VectorCode& code, const VectorFrame& frame);

}  // namespace gyre::cpu
