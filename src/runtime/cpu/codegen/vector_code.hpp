#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <vector>

// Straight-line code on vectors of floats, in single assignment. A value is the position of its instruction.
namespace gyre::cpu {

enum class VectorOp : std::uint8_t {
  // Sources. A load of fewer than all lanes leaves anything in the others, and a load of one repeats it.
  load,
  /// `immediate` holds the bits of each lane.
  constant,
  /// All bits are set in the first `immediate` lanes.
  first_lanes,
  /// What the register `immediate` holds, which is set aside to carry it from one run of code to the next.
  reserved,

  add,
  subtract,
  multiply,
  divide,
  /// The same, to within a rounding, for a finite divisor of 1/2 or more.
  divide_in_range,
  /// To 14 bits, with `Assembler::Traits::prefers_reciprocals`.
  reciprocal,
  /// NaN in the second operand of these two gives NaN.
  minimum,
  maximum,
  square_root,
  floor,
  /// a b + c, and c - a b.
  multiply_add,
  negated_multiply_add,

  // Comparisons set all of a lane's bits or none.
  greater,
  greater_equal,
  equal,
  is_nan,
  integer_greater,
  integer_equal,
  bit_and,
  bit_or,
  bit_xor,
  /// c ? b : a
  blend,
  shift_left,
  integer_to_float,

  /// Each lane changes places with the one whose number differs in the bit `immediate`.
  swap_lanes,
  /// Within each block of four lanes: every second lane of a, and then of b.
  even_lanes,
  odd_lanes,
  /// Every second such block of a, and then of b.
  even_blocks,
  odd_blocks,

  store
};

/// `lanes` floats at so many from one of the code's pointers.
struct VectorAddress {
  int pointer = -1;
  std::int64_t offset = 0;
  int lanes = 0;

  friend auto operator<=>(const VectorAddress&, const VectorAddress&) = default;
};

struct VectorInstruction {
  VectorOp op;
  std::array<int, 3> operands{-1, -1, -1};
  std::uint32_t immediate = 0;
  VectorAddress address;
  /// The reserved register that takes the result, if any.
  int target = -1;

  friend auto operator<=>(const VectorInstruction&, const VectorInstruction&) = default;
  bool is_source() const { return op <= VectorOp::reserved; }
  bool has_effect() const { return op == VectorOp::store || target >= 0; }
};

class VectorCode {
 public:
  /// An equal instruction is reused. So no address may be loaded after it has been stored to.
  int add(const VectorInstruction& instruction) {
    const auto [known, is_new] = known_.try_emplace(instruction, size());
    if (is_new) instructions_.push_back(instruction);
    return known->second;
  }
  int add(VectorOp op, int a, int b = -1, int c = -1) { return add({op, {a, b, c}}); }
  int constant(std::uint32_t bits) { return add({.op = VectorOp::constant, .immediate = bits}); }
  int load(const VectorAddress& address) { return add({.op = VectorOp::load, .address = address}); }
  void store(int value, const VectorAddress& address) {
    add({.op = VectorOp::store, .operands = {value, -1, -1}, .address = address});
  }
  int reserved(int number) { return add({.op = VectorOp::reserved, .immediate = static_cast<std::uint32_t>(number)}); }
  /// Computes `value` again into a reserved register, whose earlier value nothing may need afterwards.
  int assign(int number, int value) {
    VectorInstruction instruction = (*this)[value];
    instruction.target = number;
    return add(instruction);
  }

  int size() const { return static_cast<int>(instructions_.size()); }
  const VectorInstruction& operator[](int value) const { return instructions_[static_cast<std::size_t>(value)]; }
  /// For each value, the instructions that use it for an effect, in order. `results` count as used at the end.
  std::vector<std::vector<int>> users(const std::vector<int>& results = {}) const;

 private:
  std::vector<VectorInstruction> instructions_;
  std::map<VectorInstruction, int> known_;
};

inline std::vector<std::vector<int>> VectorCode::users(const std::vector<int>& results) const {
  std::vector<std::vector<int>> found(instructions_.size());
  for (const int result : results) found[result].push_back(size());
  for (int value = size(); value-- > 0;) {
    if (found[value].empty() && !(*this)[value].has_effect()) continue;
    for (const int operand : (*this)[value].operands) {
      if (operand >= 0) found[operand].insert(found[operand].begin(), value);
    }
  }
  return found;
}

}  // namespace gyre::cpu
