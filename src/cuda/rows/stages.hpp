#pragma once

#include <algorithm>

#include "compile/rows/row_plan.hpp"

// On a GPU, a row program is a few stages, each of which takes all rows at once: cuBLAS products, sums over the rows,
// and generated kernels for the work between them. What comes before and after a loop's steps takes a whole chunk of
// steps at once, finished rows included. Those hold zeros wherever a product or a sum reads them.
namespace gyre::cuda {

struct Buffer {
  enum class Role : std::uint8_t {
    /// Has the rows, and is written once in each step or not at all.
    rows,
    state,
    /// The same for all rows.
    shared,
    accumulator,
    /// The operand and the result of a product inside a persistent kernel.
    sent,
    received
  };

  Role role = Role::rows;
  Dim size;
  /// If defined, the buffer is this tensor, where it lies.
  Expr tensor;
  Dim step_stride = 0;
  Dim row_stride = 0;
  /// One kernel alone uses it, and may keep it where it likes.
  bool is_local = false;
  /// Finished rows must be given zeros.
  bool needs_zeros = false;
};

/// Bounds the time to compile a kernel, and keeps its arguments within the 32 KB that a launch can pass.
constexpr std::size_t max_kernel_instructions = 512;

struct Stage {
  enum class Kind : std::uint8_t { kernel, product, outer_sum, sum };

  Kind kind;
  RowPhase phase;
  /// One, unless it is a kernel. Products have no addend.
  std::vector<RowInstruction> instructions;
};

struct StagedRows {
  const Buffer& buffer(const RowView& view) const { return buffers[static_cast<std::size_t>(view.buffer)]; }
  Buffer& buffer(const RowView& view) { return buffers[static_cast<std::size_t>(view.buffer)]; }

  const RowPlan* plan = nullptr;
  /// Undefined unless it is a loop that has them.
  Expr lengths;
  std::vector<Buffer> buffers;
  std::vector<Stage> stages;
};

/// With `persistent`, all that is inside the steps is one kernel, products too.
StagedRows stage_rows(const RowPlan& plan, bool persistent);

inline bool is_scalar(const RowView& view) { return view.count() == 1; }
inline bool is_one_line(const RowView& view) {
  return view.height == 1 && std::ranges::all_of(view.outer, [](const ViewAxis& axis) { return axis.size == 1; });
}

}  // namespace gyre::cuda
