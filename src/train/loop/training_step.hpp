#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/batch_parts.hpp"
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
/// With one process and one whole batch, it is one function (direct). Otherwise one function adds the gradient of each
/// batch, or each part of a very ragged one, to an accumulator, and another applies the sum over those and the ranks
/// (accumulating). Either way, large embeddings are left to `SparseTables`.
class TrainingStep {
 public:
  /// The network, the signature, the settings and the cluster must outlive this.
  TrainingStep(const Network& network, const Signature& signature, const TrainOptions& settings, Cluster& cluster,
               StepOptions options);

  const std::vector<TrainedGroup>& groups() const { return groups_; }

  std::vector<std::string> warnings() const;
  /// Which rows of a batch `run` takes. A rank that has none gets the first, which stands in for its own.
  ShareOptions share_options() const;

  /// `first_batch` counts the batches before these in the run, and decides the
  /// random draws. `rates` has one for each group. Fills in the record's results, but not its position. A GPU calls
  /// `upcoming` while it works; that gives the next step's first batch or null, and must not throw.
  StepRecord run(std::span<const BatchShare> batches, std::int64_t first_batch, const std::vector<double>& rates,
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

  /// Names where a batch's first value that is not finite arises, in the rows of any rank.
  std::string diagnose(const Split& split, std::int64_t epoch, std::int64_t index);

  /// For a profile.
  std::vector<Function> functions() const;

 private:
  bool always_accumulates() const { return settings_.accumulate > 1 || cluster_.size() > 1; }
  bool has_rows_of(const BatchShare& batch) const;
  /// What the network writes in training. Sorts those variables into `statistics_` and `carried_`.
  Updates network_updates();
  /// The loss, the number of targets, the penalty and the monitors.
  std::vector<Expr> reported(const Expr& loss, const Expr& penalty) const;
  CompileOptions compile_options(Updates updates) const;
  /// Of all that is trained. The first call fills `dense_groups_` and `tables_`.
  std::vector<Expr> gradients_of(const Expr& objective);
  /// Adds this batch's gradients to those of the step so far, and gives the accumulator's parts.
  std::vector<Expr> accumulate(const std::vector<Expr>& gradients, const Expr& is_first, Updates& updates);
  void compile_direct();
  void compile_accumulating();

  /// Both give the gradient's norm, whether it was applied, and the `reported` values.
  std::vector<double> run_direct(const Batch& batch, std::int64_t batch_number, const std::vector<double>& rates,
                                 const UpcomingBatch& upcoming);
  std::vector<double> run_accumulating(std::span<const BatchShare> batches, std::int64_t first_batch,
                                       const std::vector<double>& rates, const UpcomingBatch& upcoming);
  /// None for a null batch.
  std::vector<Tensor> arguments(const Batch* batch) const;
  /// Of each head's loss and of each penalty, over all the batches and ranks.
  std::vector<Tensor> divisors(std::span<const BatchShare> batches) const;
  void average_statistics(double share) const;
  /// Makes random draws depend on the batch and the row, and not on how the work is shared out or resumed.
  void set_random_position(std::int64_t batch_number, std::int64_t first_row) const;

  const Network& network_;
  const Signature& signature_;
  const TrainOptions& settings_;
  Cluster& cluster_;
  StepOptions options_;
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
  Updates written_;
  /// Where one row's results depend on other rows, other than by batch norm. May be null.
  const Node* relates_rows_ = nullptr;
  bool takes_parts_ = false;
  /// The rows of the whole batch that `carried_` belongs to; 0 after a reset.
  std::int64_t carried_rows_ = 0;

  struct Accumulating {
    /// What some rows add to the `divisors`.
    Function divisors;
    Function add_gradient;
    Function apply;
  };
  std::optional<Function> direct_;
  /// Beside `direct_`, it is compiled when the first batch comes in parts.
  std::optional<Accumulating> accumulating_;
  /// Of one process. `rank_sums_` has that of ranks.
  Variable accumulator_;
};

}  // namespace gyre
