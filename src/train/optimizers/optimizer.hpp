#pragma once

#include <vector>

#include "train/optimizers/groups.hpp"

namespace gyre {

/// One update of the weights by an optimizer, as a part of a graph.
struct OptimizerStep {
  /// Inputs of the graph: a float64 scalar for each group.
  std::vector<Expr> learning_rates;
  /// Before clipping.
  Expr gradient_norm;
  /// Whether the loss and the gradient are finite. If not, `updates` change nothing.
  Expr applied;
  /// Of the parameters and of `state`.
  Updates updates;
  /// Moments, averages and the count of updates, in new variables whose names start with "optimizer/" or "average/".
  std::vector<Variable> state;
  /// With `TrainOptions::average`, one for each parameter.
  std::vector<Variable> averages;
};

/// Adds the L1 and L2 penalties to the gradients, clips them, and applies the optimizer's rule to each parameter.
/// `gradients` are in the order of `parameters_of(groups)`.
OptimizerStep build_optimizer_step(const TrainOptions& settings, const std::vector<TrainedGroup>& groups,
                                   const Expr& loss, std::vector<Expr> gradients);

}  // namespace gyre
