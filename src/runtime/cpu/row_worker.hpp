#pragma once

#include <vector>

#include "runtime/cpu/batch_rows.hpp"
#include "runtime/cpu/row_calls.hpp"

namespace gyre::cpu {

/// One thread's share of a row program.
class RowWorker {
 public:
  /// The workers of a crew have consecutive numbers.
  RowWorker(const RowPlan& plan, const RowLayout& layout, Context& context, int number);
  RowWorker(const RowWorker&) = delete;
  RowWorker& operator=(const RowWorker&) = delete;
  ~RowWorker() = default;

  /// Finds its memory, after the first of its crew has. Not for use within a parallel region, since it may allocate.
  void prepare(const RowWorker& first_of_crew);

  /// `weights` has the packed matrix of each instruction that needs one.
  void run_block(std::span<const float* const> weights);
  /// For a block of one chunk with no accumulators, when no memory has moved since `run_block`.
  void repeat_only_chunk() {
    run_phase(RowPhase::setup, 0, 1);
    run_phase(RowPhase::before, 0, layout_.rows);
  }
  /// Takes its rows of the batch through all their steps.
  void run_loop(std::span<const float* const> weights, const BatchRows& batch);

  // The same in pieces, for a crew: all its workers must finish one before any starts the next.
  void start_loop(std::span<const float* const> weights, const BatchRows& batch);
  /// False if there are no steps left.
  bool start_chunk();
  void run_steps();
  void finish_chunk() { run_share(RowPhase::after); }
  void finish_rows();

  const float* accumulator(int buffer) const { return memory_ + layout_.offsets[static_cast<std::size_t>(buffer)]; }

 private:
  /// The rows of the chunk that belong to one step.
  struct Step {
    std::int64_t cursor;
    std::int64_t rows;
  };

  /// Usually the call's own kernel, but for a load or a store one that prefetches.
  struct StepCall {
    Kernel kernel;
    const Call* call;
  };

  bool leads_crew() const { return number_ % layout_.crew == 0; }
  void start(std::span<const float* const> weights);
  void start_rows(std::span<const std::int64_t> rows);
  void for_each_row(RowPhase phase);
  void run_phase(RowPhase phase, std::int64_t begin, std::int64_t end);
  void run_share(RowPhase phase);
  void run_interval(const RowCalls::Stage& stage, std::span<const Step> steps);
  void plan_prefetches();
  void clear_finished_rows();

  const RowPlan& plan_;
  const RowLayout& layout_;
  Context& context_;
  int number_;
  float* memory_ = nullptr;
  float* crew_memory_ = nullptr;
  RowCalls calls_;
  /// For each of its groups: the calls of a step, with prefetches between them if that pays.
  std::vector<std::vector<StepCall>> step_calls_;
  std::vector<std::pair<const Slot*, int>> accumulators_;

  const BatchRows* batch_ = nullptr;
  /// The rows that go through the steps together, longest first; how many took part in the last step; and how many
  /// steps have been taken.
  std::span<const std::int64_t> rows_;
  std::size_t active_ = 0;
  std::int64_t taken_ = 0;

  RowMap map_;
  std::vector<std::int64_t> map_steps_;
  std::vector<std::int64_t> map_rows_;
  /// Of the chunk, in the order in which they run.
  std::vector<Step> steps_;
  std::int64_t chunk_rows_ = 0;
  /// Its steps are the numbers of checkpoints.
  RowMap checkpoint_map_;
  std::vector<std::int64_t> checkpoint_steps_;
};

}  // namespace gyre::cpu
