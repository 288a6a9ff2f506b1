#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "memory.hpp"

namespace gyre::simulator {

// Registers that every thread has. The first is always 0.
constexpr std::uint32_t kZero = 0, kCarry = 1, kSink = 2, kFirstRegister = 3;

enum class Kind : std::uint8_t {
  compute,
  branch,
  exit,
  trap,
  load,
  store,
  atomic,
  map_shared,
  shuffle,
  vote,
  warp_barrier,
  block_barrier,
  cluster_arrive,
  cluster_wait
};

// Local, constant and parameter addresses are generic ones here.
enum class Space : std::uint8_t { generic, global, shared, cluster };

// The values of Instruction::mode, in the order in which the decoder lists their names.
enum class Atomic : std::uint8_t { cas, min, max, exch, add };
enum class Shuffle : std::uint8_t { idx, bfly, up, down };
enum class Vote : std::uint8_t { ballot, any, all };

struct Type {
  std::uint8_t bits = 0;
  bool is_signed = false, is_float = false;

  // A register's upper bits are arbitrary, so whatever depends on them extends the value first.
  Word extend(Word value) const {
    const int spare = 64 - bits;
    return is_signed ? static_cast<std::int64_t>(value << spare) >> spare : value << spare >> spare;
  }
  bool less(Word a, Word b) const {
    return is_signed ? static_cast<std::int64_t>(extend(a)) < static_cast<std::int64_t>(extend(b))
                     : extend(a) < extend(b);
  }
};

// Every operand is a register plus a constant, which covers registers, literals and addresses alike.
struct Instruction {
  using Function = Word (*)(const Instruction&, Word* registers);
  static constexpr int kMostOperands = 6;

  Word operand(int index, const Word* registers) const { return registers[reg[index]] + constant[index]; }

  Function compute = nullptr;  // gives the value of operand 0
  std::uint32_t guard = kZero;
  std::uint8_t skip_if = 1;
  Kind kind = Kind::compute;
  Space space = Space::generic;
  std::uint8_t mode = 0, operands = 0, elements = 1;
  Type type, source;
  bool flush = false, saturate = false, aligned = false, relaxed = false, read_only = false;
  std::uint32_t reg[kMostOperands] = {};
  std::uint32_t line = 0;
  // Of a load, as a mask. The compiler may widen one over bytes that it then ignores.
  std::uint32_t used_bytes = ~0U;
  Word constant[kMostOperands] = {};
  Function unrounded = nullptr;  // what `compute` calls under another rounding mode
};

// The dotted parts of an instruction's name. The decoder takes those it understands and refuses what is left.
struct Opcode {
  explicit Opcode(std::string_view text);
  bool take(std::string_view part) { return std::erase(parts, part) > 0; }
  // The position in `choices` of the one that is present, or -1.
  int take_one(std::initializer_list<std::string_view> choices);
  Type take_type();

  std::string_view name;
  std::vector<std::string_view> parts;
};

// Has no bits unless `name` is a supported type, such as "u32".
Type type_named(std::string_view name);
// Completes an instruction that has its operands. Both return false for one that is not supported.
bool decode(std::string_view opcode, Instruction& instruction);
bool decode_arithmetic(Opcode& opcode, Instruction& instruction);

}  // namespace gyre::simulator
