#pragma once

#include <set>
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
  /// That count, a float64 scalar.
  Variable count;
  /// With `TrainOptions::average`, one for each parameter.
  std::vector<Variable> averages;
};

struct OptimizerSetup {
  /// By default, new inputs of the graph.
  std::vector<Expr> learning_rates{};
  /// Starts the names of its state, other than averages.
  std::string state_prefix = "optimizer/";
  /// The sum of the squared gradients of parameters that are updated elsewhere, for the norm. May be undefined.
  Expr other_squares{};
  /// The names of the tables of which only rows with a gradient change.
  std::set<std::string> lazy{};
};

/// A network that is trained a second time starts its old state anew, under the same names.
Variable fresh_state(Graph& graph, const std::string& name, const Tensor& initial);
/// As checkpoints have it.
std::string state_name(const std::string& prefix, const std::string& name, const Variable& parameter);

/// Adds the L1 and L2 penalties to the gradients, clips them, and applies the optimizer's rule to each parameter.
/// `gradients` are in the order of `parameters_of(groups)`.
OptimizerStep build_optimizer_step(const TrainOptions& settings, const std::vector<TrainedGroup>& groups,
                                   const Expr& loss, const std::vector<Expr>& gradients,
                                   const OptimizerSetup& setup = {});

}  // namespace gyre
