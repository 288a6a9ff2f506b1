#pragma once

#include <functional>
#include <optional>

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/codegen/assembler.hpp"

namespace gyre::cpu {

struct WrittenKernel {
  /// In the assembler's code.
  std::size_t offset;
  /// Those whose first lines it expects in `Call::views`.
  std::vector<RowView> views;
};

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
  LoopWriter(Assembler& assembler, const RowPlan& plan, std::vector<Pointer> pointers, int scratch_vectors);

  // After each of these loops, the pointers are as before it.
  void repeat(std::int64_t count, const Steps& steps, bool is_innermost, const Body& body);
  /// `Call::lines` times.
  void for_each_line(const Steps& steps, bool is_innermost, const Body& body);

  /// Takes `count` rows at a time, for as long as so many are left.
  void for_rows(int count, const Body& body);
  void write(const VectorCode& code, int reserved_registers);
  /// Gives the offset of the kernel.
  std::size_t finish();

 private:
  Place new_slot() { return {0, ++slots_}; }
  Place new_counter(bool is_innermost) { return is_innermost ? Place{as_.traits().counter} : new_slot(); }
  void advance(const Steps& steps, std::int64_t times);
  /// Runs `body` as many times as the counter says, which must not be 0.
  void count_down(Place counter, const Steps& steps, const Body& body);

  Assembler& as_;
  /// As in a stream's step. Then the cursor is 0, and there is no loop over rows.
  bool has_one_row_;
  std::vector<Pointer> pointers_;
  /// Each pointer's register or stack slot, and the slot of a row stride that is not constant.
  std::vector<Place> places_;
  std::vector<Place> row_strides_;
  Place rows_;
  Place lines_;
  int slots_ = 0;
  int scratch_bytes_;
  int spill_bytes_ = 0;
};

}  // namespace gyre::cpu
