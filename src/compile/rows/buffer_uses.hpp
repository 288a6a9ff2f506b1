#pragma once

#include "compile/rows/row_plan.hpp"

namespace gyre {

/// The instructions that write and read each buffer, in order.
class BufferUses {
 public:
  explicit BufferUses(const RowPlan& plan) : writers_(plan.buffers.size()), readers_(plan.buffers.size()) {
    for (std::size_t i = 0; i < plan.instructions.size(); ++i) {
      const RowInstruction& instruction = plan.instructions[i];
      if (instruction.op == RowOp::store) {
        readers_[index(instruction.result)].push_back(i);
      } else {
        writers_[index(instruction.result)].push_back(i);
      }
      for (const RowView& view : instruction.operands) readers_[index(view)].push_back(i);
    }
  }

  /// False for a buffer that was added later.
  bool knows(const RowView& view) const { return index(view) < writers_.size(); }
  const std::vector<std::size_t>& writers(const RowView& view) const { return writers_[index(view)]; }
  const std::vector<std::size_t>& readers(const RowView& view) const { return readers_[index(view)]; }

 private:
  static std::size_t index(const RowView& view) { return static_cast<std::size_t>(view.buffer); }

  std::vector<std::vector<std::size_t>> writers_;
  std::vector<std::vector<std::size_t>> readers_;
};

}  // namespace gyre
