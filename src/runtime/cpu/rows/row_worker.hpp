#pragma once

#include <vector>

#include "runtime/cpu/rows/batch_rows.hpp"
#include "runtime/cpu/rows/team_calls.hpp"

namespace gyre::cpu {

/// Takes one part of the rows through a row program, with that part's team.
class RowWorker {
 public:
  RowWorker(const RowPlan& plan, const RowLayout& layout, Context& context, int part);
  RowWorker(const RowWorker&) = delete;
  RowWorker& operator=(const RowWorker&) = delete;
  ~RowWorker() = default;

  /// Finds its memory, from this of the context's scratch areas on. Not for use within a parallel region.
  void prepare(int first_scratch) { team_.prepare(first_scratch, map_); }

  /// `weights` has the packed matrix of each instruction that needs one.
  void run_block(std::span<const float* const> weights);
  /// Takes its rows of the batch through all their steps.
  void run_loop(std::span<const float* const> weights, const BatchRows& batch);

  const TeamCalls& team() const { return team_; }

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

  void start(std::span<const float* const> weights);
  void start_rows(std::span<const std::int64_t> rows);
  void for_each_row(RowPhase phase);
  /// False if there are no steps left.
  bool start_chunk();
  void run_steps(RowCalls& calls);
  void run_interval(RowCalls& calls, std::size_t stage_index, std::span<const Step> steps);
  void plan_prefetches();
  void clear_finished_rows();

  const RowPlan& plan_;
  const RowLayout& layout_;
  int part_;
  TeamCalls team_;
  /// For each group, if one thread does it all: the calls of a step, with prefetches between them if that pays.
  std::vector<std::vector<StepCall>> step_calls_;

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
};

}  // namespace gyre::cpu
