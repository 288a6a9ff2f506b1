#pragma once

#include <optional>
#include <vector>

#include "gyre/core/layer.hpp"
#include "gyre/train/train_options.hpp"

// The optimizers, for a training loop of your own.
namespace gyre {

/// Those that `TrainOptions` has mean the same there.
struct OptimizeOptions {
  Optimizer optimizer{};
  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};
  double l1 = 0;
  double l2 = 0;
  std::vector<ParameterGroup> groups{};
  /// A scalar that multiplies every learning rate. For a schedule, make it an input of the graph.
  Expr learning_rate_factor{};
};

/// One step of an optimizer, as a part of the graph.
struct OptimizerUpdates {
  /// For `CompileOptions::updates`: of the parameters and of `state`.
  Updates updates;
  /// Before clipping.
  Expr gradient_norm;
  /// A boolean scalar. It is false if the loss or the gradient is not finite, and the updates then change nothing.
  Expr applied;
  /// New variables: the moments and the count of steps. With the parameters, they are all that resuming needs.
  std::vector<Variable> state;
};

/// A step that lowers the scalar `loss`. Each call makes an optimizer with state of its own.
OptimizerUpdates minimize(const Expr& loss, const std::vector<Variable>& parameters,
                          const OptimizeOptions& options = {});
/// The same with gradients of your own, one for each parameter.
OptimizerUpdates apply_gradients(const std::vector<Expr>& gradients, const std::vector<Variable>& parameters,
                                 const OptimizeOptions& options = {});

/// Without frozen parameters and running statistics. A layer makes them at its first use.
std::vector<Variable> trainable_parameters(const Layer& layer);

}  // namespace gyre
