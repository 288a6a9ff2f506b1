#pragma once

#include <deque>
#include <vector>

#include "runtime/cpu/calls.hpp"
#include "runtime/cpu/rows/row_layout.hpp"
#include "runtime/cpu/task.hpp"

namespace gyre::cpu {

/// A row program bound to one thread's memory: a `Call` for each region, and for each instruction outside them.
class RowCalls {
 public:
  /// The calls of a stage. A stepwise one has them once for each of the thread's groups.
  struct Stage {
    RowPhase phase;
    std::int64_t group;
    std::int64_t tile_rows;
    std::span<Call> calls;
  };

  /// Where the thread's buffers are, and the map that its loads and stores follow.
  struct Places {
    float* own = nullptr;
    /// Its leader's, which has the states and the chunk.
    float* shared = nullptr;
    const RowMap* chunk = nullptr;

    bool operator==(const Places&) const = default;
  };

  /// A chunk's rows go from its lowest step to its highest, whichever way the loop runs.
  struct Chunk {
    std::int64_t lowest_step = 0;
    std::int64_t highest_step = 0;
    /// The rows of the batch, if all take part in every step. Otherwise empty.
    std::span<const std::int64_t> rows;
    /// Whether those lie side by side at each step: in tensors of the given layout, and in private ones.
    bool are_adjacent = false;
    bool are_adjacent_in_private = false;
  };

  RowCalls(const RowPlan& plan, const RowLayout& layout, Context& context, int part, int member);

  /// Makes the calls anew, if the places have changed.
  void bind(const Places& places);
  /// For each run: tensors and packed weights may have moved. `weights` has an entry for each instruction.
  void find_tensors(std::span<const float* const> weights);
  /// Has the buffers that are tensors with rows begin at this one.
  void point_at_rows(std::int64_t first_row);
  /// Finds the tensors that hold this chunk in one piece, and has the buffers that may be those tensors lie there.
  void point_at_chunk(const Chunk& chunk);
  /// For the interval from this checkpoint, whose history begins at row `cursor` of the chunk.
  void point_at_interval(std::int64_t group, std::int64_t checkpoint, std::int64_t cursor, const std::int64_t* rows);
  /// The thread's copy of an accumulator, or null if it has none.
  float* accumulator(const RowAccumulator& sum) const;

  std::span<const Stage> stages() const { return stages_; }
  std::span<const Call> calls() const { return calls_; }
  const RowInstruction& instruction_of(const Call& call) const {
    return plan_.instructions[origin_of(call).instruction];
  }

  void run(std::span<const Call> calls, std::int64_t cursor, std::int64_t rows) const {
    if (!profile_.empty()) return run_timed(calls, cursor, rows);
    for (const Call& call : calls) call.kernel(call, cursor, rows);
  }
  bool is_timed() const { return !profile_.empty(); }

 private:
  struct Origin {
    std::size_t instruction;
    /// In floats: from the first matrix of a product's weights, or from the start of a transfer's tensor.
    std::int64_t offset = 0;
    const Slot* tensor = nullptr;
    const Slot* initial = nullptr;
    /// Where generated code looks for a product's weights.
    Lines* weights = nullptr;
  };

  /// An address in a tensor, which may lie elsewhere at each run.
  struct TensorPatch {
    Lines* lines;
    const Slot* slot;
    std::int64_t offset;
    std::int64_t row_stride;
  };

  /// An address in a buffer that moves.
  struct BufferPatch {
    Lines* lines;
    std::int64_t offset;
  };

  /// A load or a store of a chunk.
  struct ChunkTransfer {
    Call* call;
    /// Of its buffer, if that may be in place: all that points into it, and its place otherwise.
    const std::vector<BufferPatch>* patches;
    float* own;
  };

  const Origin& origin_of(const Call& call) const { return origins_[static_cast<std::size_t>(&call - calls_.data())]; }
  void run_timed(std::span<const Call> calls, std::int64_t cursor, std::int64_t rows) const;
  BoundView bind(const RowView& view, RowPhase phase, std::int64_t group, Lines& destination);
  /// Has the buffers of the steps, which a team shares unless each member has its own groups.
  float* step_memory() const { return layout_.grid.shares_groups ? places_.own : places_.shared; }
  void bind_region(std::size_t first, std::int64_t group);
  void bind_instruction(std::size_t position, std::int64_t group, std::int64_t max_rows);
  std::span<const Repeat> repeats_of(const RowInstruction& instruction);
  std::int64_t matrix_size(const RowInstruction& instruction) const;
  std::int64_t weights_offset(const RowInstruction& instruction, std::int64_t group) const;

  const RowPlan& plan_;
  const RowLayout& layout_;
  Context& context_;
  int part_;
  int member_;
  Places places_;
  std::vector<Slot*> accumulated_;
  /// Its steps are the numbers of checkpoints.
  RowMap checkpoint_map_;
  std::vector<std::int64_t> checkpoint_steps_;

  std::vector<Stage> stages_;
  std::vector<Call> calls_;
  std::vector<Origin> origins_;
  /// What the calls point at.
  std::deque<std::vector<Lines>> region_views_;
  std::deque<std::vector<Repeat>> repeats_;
  std::vector<TensorPatch> tensor_patches_;
  /// For each group, with offsets from `step_memory`; and for each buffer, with offsets from its start.
  std::vector<std::vector<BufferPatch>> history_patches_;
  std::vector<std::vector<BufferPatch>> chunk_patches_;
  std::vector<ChunkTransfer> transfers_;
  /// For each instruction, if profiling.
  std::vector<ProfileEntry*> profile_;
};

}  // namespace gyre::cpu
