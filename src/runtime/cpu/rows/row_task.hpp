#pragma once

#include "runtime/cpu/rows/row_worker.hpp"

namespace gyre::cpu {

/// Runs a row program: lays it out for the current sizes, packs any weights that have changed, has a `RowWorker`
/// compute each part of the rows, and adds up their accumulators.
class RowTask : public Task {
 public:
  RowTask(const RowPlan& plan, Context& context);

  void run() override;
  void repeat() override;

  // `run` in three steps, for tasks that compute at the same time.
  /// Checks the sizes and makes room for the results. Says whether the sizes have changed.
  bool take_sizes();
  /// For so many threads, whose scratch areas start at this one of the context's.
  void prepare(int threads, int first_scratch);
  /// Neither throws nor allocates.
  void compute();

  /// At the sizes last taken.
  Estimate estimate(int threads) const { return work_->estimate(work_->best_grid(usable(threads))); }

 private:
  struct KnownSize {
    const Slot* slot;
    std::int64_t value = 0;
  };

  struct Result {
    Slot* slot;
    DType dtype;
    Extents shape;
    bool has_checkpoints;
  };

  /// BLAS has threads of its own.
  int usable(int threads) const { return calls_blas_ ? 1 : threads; }
  void reduce_accumulators();

  const RowPlan& plan_;
  Context& context_;
  Slots& slots_;
  Kernel add_ = context_.row_kernels.map(op::add, false).vectors;
  std::vector<KnownSize> sizes_;
  std::vector<Result> results_;
  /// For each accumulator; null if it starts from zero.
  std::vector<const Slot*> initial_sums_;
  std::vector<std::pair<std::size_t, PackedWeights*>> matrices_;
  std::vector<const float*> weights_;
  ProfileEntry* packing_entry_ = nullptr;
  bool calls_blas_ = false;

  std::optional<RowWork> work_;
  /// Those that the layout is for.
  int threads_ = 0;
  RowLayout layout_;
  std::vector<std::unique_ptr<RowWorker>> workers_;

  Size steps_;
  Slot* taken_ = nullptr;
  const Tensor* given_lengths_ = nullptr;
  BatchRows batch_;
};

}  // namespace gyre::cpu
