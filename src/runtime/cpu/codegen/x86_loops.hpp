#pragma once

#include <optional>

#include "runtime/cpu/codegen/x86_vectors.hpp"

namespace gyre::cpu {

/// Writes a `Kernel` as nested loops around vector code: its frame, its pointers, and their steps.
class LoopWriter {
 public:
  struct Pointer {
    /// Whether it moves with the cursor, by its row stride.
    bool follows_cursor = false;
    /// Nothing if that is `Lines::row_stride`.
    std::optional<std::int64_t> row_stride;
  };
  /// The floats that each pointer moves in one turn of a loop.
  using Steps = std::vector<std::int64_t>;
  using Body = std::function<void()>;

  /// The pointers start at `Call::views`, and the first get registers. With `scratch_vectors`, one more, which comes
  /// before them all, starts at so many on the stack.
  LoopWriter(Assembler& assembler, VectorWriter& vectors, std::vector<Pointer> pointers, int scratch_vectors);

  // After each of these loops, the pointers are as before it.
  void repeat(std::int64_t count, const Steps& steps, bool is_innermost, const Body& body);
  /// `Call::lines` times.
  void for_each_line(const Steps& steps, bool is_innermost, const Body& body);

  /// Takes `count` rows at a time, for as long as so many are left.
  void for_rows(std::int64_t count, const Body& body);
  void write(const VectorCode& code, int reserved_registers);
  void finish();

 private:
  /// A register, or if `slot` is not 0 that one below rbp.
  struct Place {
    Xbyak::Reg64 reg{0};
    int slot = 0;
  };

  Place new_slot() { return {Xbyak::Reg64(), ++slots_}; }
  Xbyak::Address address_of(const Place& place) const { return as_.qword[as_.rbp - 8 * place.slot]; }
  /// Calls `emit` with the place as an operand.
  template <class Emit>
  void with(const Place& place, const Emit& emit) {
    place.slot == 0 ? emit(place.reg) : emit(address_of(place));
  }
  void add(const Place& place, std::int64_t amount);
  void add_rax(const Place& place);
  void start_pointer(std::size_t pointer);
  void advance(const Steps& steps, std::int64_t times);
  /// Runs `body` as many times as rax says, which must not be 0.
  void count_down(const Steps& steps, bool is_innermost, const Body& body);
  Xbyak::Address locate(const VectorAddress& address);

  Assembler& as_;
  VectorWriter& vectors_;
  std::vector<Pointer> pointers_;
  bool has_scratch_;
  /// Each pointer's register or stack slot, and the slot of a row stride that is not constant.
  std::vector<Place> places_;
  std::vector<Place> row_strides_;
  /// The pointer from the stack that rax holds, if any.
  int fetched_ = -1;
  Place rows_;
  Place lines_;
  int slots_ = 0;
  int scratch_bytes_;
  int spill_bytes_ = 0;
  /// Where the code holds the size of the frame, which is known only at the end.
  std::size_t frame_size_at_ = 0;
};

}  // namespace gyre::cpu
