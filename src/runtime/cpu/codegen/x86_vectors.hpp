#pragma once

#include <xbyak/xbyak.h>

#include <functional>
#include <map>

#include "runtime/cpu/codegen/vector_code.hpp"

namespace gyre::cpu {

using Assembler = Xbyak::CodeGenerator;

constexpr int vector_registers = 16;

/// Writes `VectorCode` as AVX2 and FMA instructions, and keeps the constants that they use.
class VectorWriter {
 public:
  explicit VectorWriter(Assembler& assembler) : assembler_(assembler) {}

  struct Frame {
    /// The operand for an address. It may write an instruction that fetches the pointer.
    std::function<Xbyak::Address(const VectorAddress&)> locate;
    /// The first registers are reserved, this many of them.
    int reserved = 0;
    /// Where vectors that have no register go, in bytes from the stack pointer.
    int spill_offset = 0;
  };

  /// Gives the bytes that it needs from `spill_offset` on.
  int write(const VectorCode& code, const Frame& frame);
  /// After all code.
  void write_constants();

 private:
  class Allocator;

  Xbyak::Address constant(const VectorInstruction& source);

  Assembler& assembler_;
  std::map<std::array<std::uint32_t, code_lanes>, Xbyak::Label> constants_;
};

}  // namespace gyre::cpu
