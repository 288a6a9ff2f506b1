#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/rows/body_facts.hpp"
#include "core/graph/node.hpp"

// A row program does the same work for each of many independent rows, usually those of a batch. So a back end may take
// them in any order, in tiles that suit its caches, on any threads. Fused blocks and fast loops are both row programs.
//
// Each row holds each value as a matrix of 32-bit words, [height, width], usually of height 1. So that "row" has one
// meaning, the rows of that matrix are called lines. Booleans are the floats 0 and 1.
//
// A loop runs in chunks: runs of consecutive steps, whose hoisted and sunk work is done at once. See `RowPhase`.
namespace gyre {

/// Where a buffer lives, and for how long.
enum class Storage : std::uint8_t {
  /// Used within one stage, for one tile or step at a time.
  tile,
  /// Passed between stages, for all the rows of a chunk.
  chunk,
  /// One for each row of the batch, kept from step to step.
  state,
  /// The same for all rows, and converted from a tensor once.
  converted,
  /// A sum over rows. Each thread has its own.
  accumulator,
  /// A tensor that has the rows, used where it lies.
  tensor_rows,
  /// A tensor that is the same for all rows, used where it lies.
  tensor_shared,
};

struct RowBuffer {
  Storage storage = Storage::chunk;
  /// Words for each row, or in all if it has no rows.
  Dim size;
  Expr tensor;
};

/// A strided matrix within each row's part of a buffer.
struct RowView {
  int buffer = -1;
  Dim offset = 0;
  Dim height = 1;
  Dim width = 1;
  /// From one line of the matrix to the next.
  Dim line_stride = 0;
};

/// Where a tensor holds each word of a view, for a load or a store.
struct Transfer {
  Expr tensor;
  Dim step_stride = 0;
  Dim row_stride = 0;
  Dim line_stride = 0;
  Dim column_stride = 0;
  /// If defined, the load gives the state before each step: this at a row's first step, and else what `tensor` holds
  /// for the step that came before.
  Expr initial;
  /// Whether the loop that stored `tensor` ran from the last step to the first.
  bool stored_in_reverse = false;
  /// Only row loops with the same rows and steps use the tensor, and it holds whole rows. So the back end may order
  /// those as it likes, and nothing reads the finished ones.
  bool is_private = false;
};

/// The right-hand matrix of a product, [depth, columns], where depth is a GEMM's K. It is given as rectangles of
/// tensors, so that slices and concatenations are never copied.
struct ProductWeights {
  struct Piece {
    Expr tensor;
    /// Where the rectangle lies in `tensor`.
    Dim offset, depth_stride, column_stride;
    /// Where it lies in the matrix.
    Dim depth_begin, depth, column_begin, columns;
  };

  Expr matrix;
  bool transposed = false;
  Dim depth;
  Dim columns;
  std::vector<Piece> pieces;
};

enum class RowOp : std::uint8_t {
  /// The elementwise op `function`, whose first operand may be the result of `first_function`.
  map,
  /// Broadcasts its operand if need be.
  copy,
  // Over the width. A sum of two operands is the sum of their products, here and below; the second may be one line.
  line_sum,
  line_max,
  // Over the height. A second operand is one column.
  column_sum,
  column_max,
  /// The first operand times `weights`, plus the second if there is one.
  product,
  /// Adds the operand, over all rows, to an accumulator.
  accumulate,
  /// Adds the outer products of the operands' lines, over all rows, to an accumulator.
  accumulate_outer,
  load,
  store,
};

/// When an instruction runs. A block has only `setup` and `before`.
enum class RowPhase : std::uint8_t {
  /// Once, for values that all rows share.
  setup,
  /// Once for each row, to load its initial state.
  start,
  /// Hoisted work, for all the steps of a chunk at once.
  before,
  /// The recurrence, step by step.
  inside,
  /// Sunk work, for all the steps of the chunk at once.
  after,
  /// Once for each row, to store its final state.
  finish
};

struct RowInstruction {
  RowOp op = RowOp::copy;
  /// For a store, what is stored.
  RowView result;
  std::vector<RowView> operands;
  const Op* function = nullptr;
  /// If set, it takes the first two operands.
  const Op* first_function = nullptr;
  /// For a map: whether the operands are int32.
  bool on_integers = false;
  ProductWeights weights;
  Transfer transfer;
  RowPhase phase = RowPhase::before;
  /// Instructions of one stage run together on each tile of rows.
  int stage = 0;
};

/// A result that sums over all rows and steps: `initial`, if defined, plus what was accumulated in `buffer`.
struct RowAccumulator {
  Expr result;
  Expr initial;
  int buffer;
};

/// A row program.
struct RowPlan {
  /// For profiles.
  std::string name;
  std::string_view layer;
  Dim rows = 1;
  /// Null for a block.
  const Node* loop = nullptr;

  std::vector<RowBuffer> buffers;
  std::vector<RowInstruction> instructions;
  std::vector<RowAccumulator> accumulators;
  /// The tensors that it fills, accumulated ones included.
  std::vector<Expr> results;

  const RowBuffer& buffer(const RowView& view) const { return buffers[static_cast<std::size_t>(view.buffer)]; }
  RowBuffer& buffer(const RowView& view) { return buffers[static_cast<std::size_t>(view.buffer)]; }
};

/// The views that an instruction reads.
std::vector<RowView> views_read(const RowInstruction& instruction);

/// The run-time sizes that the plan's layout depends on.
std::vector<Expr> sizes_used(const RowPlan& plan);
/// The tensors that it reads, sizes included.
std::vector<Expr> values_read(const RowPlan& plan);

std::string_view to_string(RowPhase phase);
std::string describe(const RowInstruction& instruction);

}  // namespace gyre
