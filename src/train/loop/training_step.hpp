#pragma once

#include <span>
#include <string>
#include <vector>

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"
#include "layers/network/network.hpp"
#include "runtime/hardware.hpp"
#include "runtime/next_inputs.hpp"
#include "train/loop/cluster.hpp"
#include "train/optimizers/optimizer.hpp"
#include "train/weights.hpp"

namespace gyre {

/// A scalar of the training side whose value is reported at each step.
struct Monitor {
  std::string name;
  Expr value;
};

using UpcomingBatch = std::function<const Batch*()>;

struct StepOptions {
  std::vector<Monitor> monitors;
  Hardware hardware;
  bool profile = false;
};

/// A network's training step, and all the state that it changes.
///
/// With one process and one batch per step, it is one function. Otherwise one function adds each batch's gradient to a
/// vector, and another applies the sum over batches and ranks.
class TrainingStep {
 public:
  /// The network, the signature and the cluster must outlive this.
  TrainingStep(const Network& network, const Signature& signature, const TrainOptions& settings, Cluster& cluster,
               StepOptions options);

  const std::vector<TrainedGroup>& groups() const { return groups_; }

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
  bool is_split() const { return accumulates_ || cluster_.size() > 1; }
  Updates network_updates();
  std::vector<Expr> reported(const Expr& loss) const;
  CompileOptions compile_options(Updates updates) const;
  void compile_whole(const TrainOptions& settings);
  void compile_split(const TrainOptions& settings);

  /// Both give the gradient's norm, whether it was applied, and the `reported` values.
  std::vector<double> run_whole(const Batch& batch, std::int64_t batch_number, const std::vector<double>& rates,
                                const UpcomingBatch& upcoming);
  std::vector<double> run_split(std::span<const Batch> batches, std::int64_t first_batch,
                                const std::vector<double>& rates, const UpcomingBatch& upcoming);
  /// Of the network's inputs, for this rank's rows.
  std::vector<Tensor> own_arguments(const Batch& batch) const;
  std::vector<Tensor> loss_divisors(std::span<const Batch> batches) const;
  void average_statistics(double share) const;
  void position_draws(std::int64_t batch_number, std::int64_t first_row) const;

  const Network& network_;
  const Signature& signature_;
  Cluster& cluster_;
  StepOptions options_;
  bool accumulates_;
  Graph& graph_;
  std::vector<TrainedGroup> groups_;
  OptimizerStep optimizer_;
  /// What the network itself writes: statistics, and state with a row for each row of the batch.
  std::vector<Variable> statistics_;
  std::vector<Variable> carried_;
  /// The rows of the whole batch that `carried_` belongs to; 0 after a reset.
  std::int64_t carried_rows_ = 0;

  /// The whole step, or the gradient of a split one.
  Function main_;
  Function divisors_;
  Function apply_;
  Variable gradient_;
};

}  // namespace gyre
