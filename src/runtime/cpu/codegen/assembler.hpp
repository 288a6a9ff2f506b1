#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "runtime/cpu/codegen/vector_code.hpp"

namespace gyre::cpu {

constexpr int float_bytes = 4;

/// Of an integer or a pointer: a register, or if `slot` is not 0 that one of the kernel's frame.
struct Place {
  int reg = 0;
  int slot = 0;
};

struct Memory {
  enum class Base : std::uint8_t { pointer, stack, constants };

  Base base = Base::pointer;
  std::int64_t bytes = 0;
  Place pointer;
};

/// A vector register, or memory if that is negative.
struct VectorOperand {
  int reg = -1;
  Memory memory;
};

/// What a multiply-add does with the earlier value of its result, r.
enum class MultiplyAddForm : std::uint8_t {
  /// r + a b
  accumulates,
  /// r a + b
  scales_by_first,
  /// r b + a
  scales_by_second
};

enum class Condition : std::uint8_t { less, at_least };

/// All that the generator knows of an instruction set.
class Assembler {
 public:
  struct Traits {
    int lanes;
    int vector_registers;
    /// Whether arithmetic can take an operand from memory, and a multiply-add has all its forms.
    bool has_memory_operands;
    std::span<const int> pointer_registers;
    /// Those of a kernel's three arguments, which may be among `pointer_registers`, and one that is not.
    std::array<int, 3> arguments;
    int counter;
    /// Whether a division takes longer than a reciprocal and a step of Newton's method.
    bool prefers_reciprocals = false;
  };

  Assembler() = default;
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;
  virtual ~Assembler() = default;

  virtual const Traits& traits() const = 0;
  /// The next kernel gets the narrowest vectors that hold so many floats, or else the widest.
  virtual void fit_vectors_to(std::int64_t /*floats*/) {}

  /// Starts a function that uses the first `pointers` of the pointer registers. None starts at the very beginning of
  /// the code, since Clang's sanitizer reads the eight bytes before any function that is called through a pointer.
  virtual void begin_kernel(std::size_t pointers) = 0;
  /// Gives the function's offset in the code.
  virtual std::size_t end_kernel(int slots, int stack_bytes) = 0;
  /// All kernels and their constants. They run at any address that starts a page.
  virtual std::span<const std::byte> finish() = 0;

  virtual void set(Place to, std::int64_t value) = 0;
  virtual void copy(Place to, Place from) = 0;
  virtual void load(Place to, int base_register, std::int64_t bytes) = 0;
  virtual void add(Place to, std::int64_t amount) = 0;
  /// Adds `factor` times `a`, and times `b` if there is one.
  virtual void add_product(Place to, std::int64_t factor, Place a, std::optional<Place> b) = 0;
  virtual void point_at_stack(int reg) = 0;

  virtual int new_label() = 0;
  virtual void bind(int label) = 0;
  virtual void jump_if(Place a, Condition condition, int b, int label) = 0;
  /// Takes 1 from the counter, and jumps unless that leaves 0.
  virtual void count_down(Place counter, int label) = 0;

  virtual void zero_vector(int to) = 0;
  virtual void copy_vector(int to, int from) = 0;
  /// As `VectorOp::load`.
  virtual void load_vector(int to, const Memory& from, int lanes) = 0;
  /// Touches no memory past the last lane.
  virtual void store_vector(const Memory& to, int from, int lanes) = 0;
  virtual void unary(const VectorInstruction& instruction, int out, int a) = 0;
  virtual void binary(VectorOp op, int out, int a, const VectorOperand& b) = 0;
  virtual void multiply_add(MultiplyAddForm form, bool is_negated, int out, int a, const VectorOperand& b) = 0;
  virtual void blend(int out, int no, int yes, int mask) = 0;

  /// A vector that has `bits` in its first `count` lanes, and zeros in the others.
  Memory constant(std::uint32_t bits, int count) {
    const auto lanes = static_cast<std::size_t>(traits().lanes);
    const std::size_t start = (constants_.size() + lanes - 1) / lanes * lanes;
    const auto [known, is_new] = constant_offsets_.try_emplace({bits, count, lanes}, start);
    if (is_new) {
      constants_.resize(start + lanes);
      std::fill_n(constants_.begin() + static_cast<std::ptrdiff_t>(start), count, bits);
    }
    return {Memory::Base::constants, static_cast<std::int64_t>(known->second) * float_bytes};
  }

 protected:
  const std::vector<std::uint32_t>& constants() const { return constants_; }

 private:
  std::vector<std::uint32_t> constants_;
  std::map<std::tuple<std::uint32_t, int, std::size_t>, std::size_t> constant_offsets_;
};

/// Only in a build with Xbyak.
std::unique_ptr<Assembler> make_x86_assembler(bool has_avx512);
std::unique_ptr<Assembler> make_arm_assembler();

}  // namespace gyre::cpu
