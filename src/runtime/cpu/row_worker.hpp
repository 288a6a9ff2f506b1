#pragma once

#include <vector>

#include "runtime/cpu/batch_rows.hpp"
#include "runtime/cpu/row_layout.hpp"
#include "runtime/cpu/task.hpp"

namespace gyre::cpu {

/// One thread's share of a row program.
class RowWorker {
 public:
  RowWorker(const RowPlan& plan, const RowLayout& layout, Context& context, int part);
  RowWorker(const RowWorker&) = delete;
  RowWorker& operator=(const RowWorker&) = delete;
  ~RowWorker() = default;

  /// Finds its memory. Not for use within a parallel region, since it may allocate.
  void prepare();

  /// `weights` has the packed matrix of each instruction that needs one.
  void run_block(std::span<const float* const> weights);
  /// For a block of one chunk with no accumulators, when no memory has moved since `run_block`.
  void repeat_only_chunk() {
    run_phase(RowPhase::setup, 1);
    run_phase(RowPhase::before, layout_.rows);
  }
  /// Takes its rows of the batch through all their steps.
  void run_loop(std::span<const float* const> weights, const BatchRows& batch);

  const float* accumulator(int buffer) const { return memory_ + layout_.offsets[static_cast<std::size_t>(buffer)]; }

 private:
  /// An address in a tensor, which may lie elsewhere at each run.
  struct Patch {
    Lines* lines;
    const Slot* slot;
    std::int64_t offset;
    std::int64_t row_stride;
  };

  struct TransferPatch {
    TensorSide* side;
    const Slot* tensor;
    const Slot* initial;
  };

  void bind();
  void bind(const RowInstruction& instruction, Call& call, std::int64_t max_rows);
  void start(std::span<const float* const> weights);
  void point_at_rows(std::int64_t first_row);
  void run_stage(const RowLayout::Stage& stage, std::int64_t cursor, std::int64_t rows);
  void run_phase(RowPhase phase, std::int64_t rows);
  void plan_prefetches(std::span<const std::int64_t> rows, bool has_contiguous_parts);
  void run_steps(std::span<const std::int64_t> active);
  void clear_finished_rows(std::span<const std::int64_t> rows, const std::int64_t* lengths);

  const RowPlan& plan_;
  const RowLayout& layout_;
  Context& context_;
  int part_;
  float* memory_ = nullptr;

  std::vector<Call> calls_;
  /// The calls of a step with prefetches between them, if that pays.
  std::vector<Call> step_with_prefetches_;
  std::vector<Patch> patches_;
  std::vector<TransferPatch> transfers_;
  std::vector<std::pair<const Slot*, int>> accumulators_;
  std::vector<ProfileEntry*> profile_;

  RowMap map_;
  std::vector<std::int64_t> map_steps_;
  std::vector<std::int64_t> map_rows_;
  std::vector<std::int64_t> active_;
};

}  // namespace gyre::cpu
