#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"
#include "layers/network/network.hpp"
#include "runtime/hardware.hpp"
#include "runtime/next_inputs.hpp"
#include "train/loop/cluster.hpp"
#include "train/loop/rank_sums.hpp"
#include "train/optimizers/optimizer.hpp"
#include "train/optimizers/sparse_tables.hpp"
#include "train/weights.hpp"

namespace gyre {

/// A scalar of the training side whose value is reported at each training step.
struct Monitor {
  std::string name;
  Expr value;
};

/// Prefetches the next training step's first batch. Null if there is none.
using UpcomingBatch = std::function<const Batch*()>;

struct StepOptions {
  std::vector<Monitor> monitors;
  Hardware hardware;
  bool profile = false;
};

/// A network's training step: the loss, its gradient and the optimizer's update of the weights, with all the state that
/// this changes. It is compiled once, and the weights are written by the compiled function itself.
///
/// With one process and one batch per training step, it is one function (direct). Otherwise one function adds each
/// batch's gradient to an accumulator, and another applies the sum over batches and ranks (accumulating). Either
/// way, large embeddings are left to `SparseTables`.
class TrainingStep {
 public:
  /// The network, the signature and the cluster must outlive this.
  TrainingStep(const Network& network, const Signature& signature, const TrainOptions& settings, Cluster& cluster,
               StepOptions options);

  const std::vector<TrainedGroup>& groups() const { return groups_; }

  std::vector<std::string> warnings() const { return rank_sums_.warnings(); }

  /// Every rank passes the whole batches. `first_batch` counts the batches before these in the run, and decides the
  /// random draws. `rates` has one for each group. Fills in the record's results, but not its position. A GPU calls
  /// `upcoming` while it works; that gives the next step's first batch or null, and must not throw.
  StepRecord run(std::span<const Batch> batches, std::int64_t first_batch, const std::vector<double>& rates,
                 const UpcomingBatch& upcoming);

  /// The optimizer's state and the network's variables, without carried state.
  std::vector<Variable> state() const;
  /// The weights to validate and save: the averages, where there are any.
  Weights model_weights() const;
  /// Sets the weights, and their averages too.
  void set_model_weights(const Weights& weights) const;

  void reset_carried_state();
  /// With the rows of all ranks. Empty after a reset.
  Weights carried_state() const;
  void set_carried_state(const Weights& state);

  /// Names where the batch's first value that is not finite arises.
  std::string diagnose(const Batch& batch, std::int64_t batch_number);

  /// For a profile.
  std::vector<Function> functions() const;

 private:
  bool uses_accumulator() const { return accumulates_ || cluster_.size() > 1; }
  /// What the network writes in training. Sorts those variables into `statistics_` and `carried_`.
  Updates network_updates();
  /// The loss, the number of targets, the penalty and the monitors.
  std::vector<Expr> reported(const Expr& loss, const Expr& penalty) const;
  CompileOptions compile_options(Updates updates) const;
  /// The gradients of the parameters of `dense_groups_`, which this fills, as it does `tables_`.
  std::vector<Expr> dense_gradients(const Expr& objective, const TrainOptions& settings);
  /// Adds this batch's gradients to those of the step so far, and gives the accumulator's parts.
  std::vector<Expr> accumulate(std::vector<Expr>& gradients, const Expr& is_first, const Expr& has_rows,
                               Updates& updates);
  void compile_direct(const TrainOptions& settings);
  void compile_accumulating(const TrainOptions& settings);

  /// Both give the gradient's norm, whether it was applied, and the `reported` values.
  std::vector<double> run_direct(const Batch& batch, std::int64_t batch_number, const std::vector<double>& rates,
                                 const UpcomingBatch& upcoming);
  std::vector<double> run_accumulating(std::span<const Batch> batches, std::int64_t first_batch,
                                       const std::vector<double>& rates, const UpcomingBatch& upcoming);
  /// Of the network's inputs, for this rank's rows. If it has none, the batch's first row stands in.
  std::vector<Tensor> own_arguments(const Batch& batch) const;
  std::vector<Tensor> loss_divisors(std::span<const Batch> batches) const;
  std::vector<Tensor> penalty_divisors(std::span<const Batch> batches) const;
  void average_statistics(double share) const;
  /// Makes random draws depend on the batch and the row, and not on how the work is shared out or resumed.
  void set_random_position(std::int64_t batch_number, std::int64_t first_row) const;

  const Network& network_;
  const Signature& signature_;
  Cluster& cluster_;
  StepOptions options_;
  bool accumulates_;
  Graph& graph_;
  std::vector<TrainedGroup> groups_;
  /// The same without what `tables_` trains.
  std::vector<TrainedGroup> dense_groups_;
  OptimizerStep optimizer_;
  std::optional<SparseTables> tables_;
  RankSums rank_sums_;
  /// What the network itself writes: statistics, and state with a row for each row of the batch.
  std::vector<Variable> statistics_;
  std::vector<Variable> carried_;
  /// The rows of the whole batch that `carried_` belongs to; 0 after a reset.
  std::int64_t carried_rows_ = 0;

  /// The whole training step, or with an accumulator one batch's gradient.
  Function main_;
  /// Only with an accumulator: what a batch adds to the divisor of each head's loss and of each penalty, and the
  /// optimizer's update.
  Function divisors_;
  Function penalty_counts_;
  Function apply_;
  /// Only for several batches in a step.
  Variable accumulator_;
};

}  // namespace gyre
