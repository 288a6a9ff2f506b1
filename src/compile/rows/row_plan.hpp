#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/rows/body_facts.hpp"
#include "compile/rows/product_weights.hpp"
#include "compile/rows/row_view.hpp"
#include "core/graph/node.hpp"

// A row program does the same work for each of many independent rows, usually those of a batch. So a back end may take
// them in any order, in tiles that suit its caches, on any threads. Fused blocks and fast loops are both row programs.
//
// Each row holds each value as an array of 32-bit words: usually a vector, but also a matrix, or one for each head. So
// that "row" has one meaning, the rows of such a matrix are called lines. Booleans are the floats 0 and 1.
//
// A loop runs in chunks: runs of consecutive steps, whose hoisted and sunk work is done at once. See `RowPhase`.
namespace gyre {

/// Where a buffer lives, and for how long.
enum class Storage : std::uint8_t {
  /// Used within one region, and so never in memory.
  registers,
  /// Used within one stage, for one tile or step at a time.
  tile,
  /// Passed between stages, for all the rows of a chunk.
  chunk,
  /// Passed from the phase `recompute` to the steps, for those between two checkpoints.
  history,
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

inline bool has_rows(Storage storage) {
  return storage != Storage::converted && storage != Storage::accumulator && storage != Storage::tensor_shared;
}

/// Whether a buffer has a place for each row of a chunk, and not only for those of a tile or a step.
inline bool moves_with_chunk(Storage storage) {
  return storage == Storage::chunk || storage == Storage::history || storage == Storage::tensor_rows;
}

struct RowBuffer {
  Storage storage = Storage::chunk;
  /// Words for each row, or in all if it has no rows.
  Dim size;
  Expr tensor;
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
  /// For a private tensor: its loop takes one row at a time, so each row's steps had best lie together.
  bool is_row_major = false;
  /// The view is a whole buffer, which may simply be the tensor's own memory wherever that holds a chunk in one piece.
  bool may_be_in_place = false;
};

enum class RowOp : std::uint8_t {
  /// The elementwise op `function`.
  map,
  /// Broadcasts its operand if need be.
  copy,
  // Over the width.
  line_sum,
  line_max,
  // Over the height.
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
  /// At every `checkpoint_interval` steps: a forward loop stores a large state, and its gradient loads it.
  checkpoint,
  /// In a gradient: the forward steps from that checkpoint to the next, for the large states alone.
  recompute,
  /// The recurrence, step by step.
  inside,
  /// Sunk work, for all the steps of the chunk at once.
  after,
  /// Once for each row, to store its final state.
  finish
};

/// Whether the phase follows the order of the steps.
inline bool is_stepwise(RowPhase phase) { return phase >= RowPhase::checkpoint && phase <= RowPhase::inside; }

/// Few enough steps for a head's matrices to stay in L2, and enough for the checkpoints to take little memory.
constexpr std::int64_t checkpoint_interval = 16;

/// A region that reduces both ways keeps a vector for each line, so it may have only so many.
constexpr std::int64_t max_lines_of_both_reductions = 128;

struct RowInstruction {
  RowOp op = RowOp::copy;
  /// For a store, what is stored.
  RowView result;
  std::vector<RowView> operands;
  const Op* function = nullptr;
  /// For a map: whether the operands are int32.
  bool on_integers = false;
  ProductWeights weights;
  Transfer transfer;
  RowPhase phase = RowPhase::before;
  /// Instructions of one stage run together on each tile of rows.
  int stage = 0;
  /// Consecutive instructions with the same number, if it is not negative, are a fused region: they have one extent,
  /// and can run as one pass over its elements.
  int region = -1;
};

inline bool reduces_lines(const RowInstruction& instruction) {
  return instruction.op == RowOp::line_sum || instruction.op == RowOp::line_max;
}

inline bool reduces_columns(const RowInstruction& instruction) {
  return instruction.op == RowOp::column_sum || instruction.op == RowOp::column_max;
}

inline bool is_reduction(const RowInstruction& instruction) {
  return reduces_lines(instruction) || reduces_columns(instruction);
}

inline bool is_product(const RowInstruction& instruction) {
  return instruction.op == RowOp::product || instruction.op == RowOp::accumulate_outer;
}

inline bool is_transfer(const RowInstruction& instruction) {
  return instruction.op == RowOp::load || instruction.op == RowOp::store;
}

/// The view whose elements an instruction visits.
inline const RowView& extent_of(const RowInstruction& instruction) {
  return is_reduction(instruction) ? instruction.operands[0] : instruction.result;
}

/// Calls `visit` on the result and then on each operand.
template <class Instruction, class Visit>
void for_each_view(Instruction& instruction, const Visit& visit) {
  visit(instruction.result);
  for (auto& view : instruction.operands) visit(view);
}

/// The same work, over an extent with as many elements. Nothing if its views or its reduction do not allow that.
std::optional<RowInstruction> with_extent(RowInstruction instruction, const Shape& extent);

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
  /// The independent parts of each row's recurrence, such as its heads. The views of stepwise instructions are those of
  /// the first, and each group can take a whole chunk of steps before the next starts, on any thread.
  std::int64_t groups = 1;
  /// The steps work on matrices and read no weights. Taking several rows at once would gain nothing, and push the
  /// states out of L1.
  bool prefers_single_rows = false;

  std::vector<RowBuffer> buffers;
  std::vector<RowInstruction> instructions;
  std::vector<RowAccumulator> accumulators;
  /// The tensors that it fills, accumulated ones included.
  std::vector<Expr> results;

  bool has_phase(RowPhase phase) const;
  /// Whether the view is all of a buffer that holds nothing but one step's value.
  bool is_whole_temporary(const RowView& view) const;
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
/// Where the region that starts at `first` ends; `first + 1` for an instruction that is in none.
std::size_t region_end(const RowPlan& plan, std::size_t first);
/// That region, or that instruction. With `is_brief`, the middle of a long region is only counted.
std::string describe(const RowPlan& plan, std::size_t first, bool is_brief = false);

}  // namespace gyre
