#pragma once

#include <string>
#include <vector>

#include "train/optimizers/groups.hpp"

namespace gyre {

/// One update of the weights by an optimizer, as a part of a graph.
struct OptimizerStep {
  /// A float64 scalar for each group.
  std::vector<Expr> learning_rates;
  /// Before clipping.
  Expr gradient_norm;
  /// Whether the loss and the gradient are finite. If not, `updates` change nothing.
  Expr applied;
  /// Of the parameters and of `state`.
  Updates updates;
  /// Moments, averages and the count of updates, in new variables.
  std::vector<Variable> state;
  /// With `TrainOptions::average`, one for each parameter.
  std::vector<Variable> averages;
};

struct OptimizerSetup {
  /// By default, new inputs of the graph.
  std::vector<Expr> learning_rates{};
  /// Starts the names of its state, other than averages.
  std::string state_prefix = "optimizer/";
};

/// Adds the L1 and L2 penalties to the gradients, clips them, and applies the optimizer's rule to each parameter.
/// `gradients` are in the order of `parameters_of(groups)`.
OptimizerStep build_optimizer_step(const TrainOptions& settings, const std::vector<TrainedGroup>& groups,
                                   const Expr& loss, std::vector<Expr> gradients, const OptimizerSetup& setup = {});

}  // namespace gyre
