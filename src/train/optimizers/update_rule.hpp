#pragma once

#include <string>

#include "gyre/core/graph.hpp"
#include "gyre/train/train_options.hpp"

namespace gyre {

/// `values` times the float64 scalar `scale`, if that is defined.
struct ClippedGradient {
  Expr values;
  Expr scale;
};

/// The factor of `clip_norm` for a gradient of this norm. Undefined without that option.
Expr clip_scale(const TrainOptions& settings, const Expr& norm);
/// Applies that factor, and then `clip_value`.
ClippedGradient clipped(const TrainOptions& settings, const Expr& gradient, const Expr& scale);

/// Whether a gradient of zero changes neither a weight nor its state, whatever came before. Weight decay aside.
bool rests_without_gradient(const Optimizer& optimizer);

/// The optimizers' equations, which are PyTorch's, for one tensor of weights. A subclass says where the state is kept.
class UpdateRule {
 public:
  /// `number` counts this step among those applied, from 1. It and `rate` are float64 scalars.
  UpdateRule(const Expr& weights, const Expr& number, const Expr& rate, double weight_decay)
      : w_(weights), number_(number), rate_(rate), weight_decay_(weight_decay) {}
  UpdateRule(const UpdateRule&) = delete;
  UpdateRule& operator=(const UpdateRule&) = delete;
  virtual ~UpdateRule() = default;

  Expr new_weights(const Optimizer& optimizer, const ClippedGradient& gradient);

 protected:
  /// Adds a tensor of state, in the shape of the weights, and gives its value before the step.
  virtual Expr state(const std::string& name, double initial) = 0;
  /// Makes `value` the successor of what `state` gave, and returns it.
  virtual Expr write(const Expr& old, const Expr& value) = 0;

  const Expr& weights() const { return w_; }
  const Expr& number() const { return number_; }
  const Expr& rate() const { return rate_; }
  double weight_decay() const { return weight_decay_; }
  Expr narrow(const Expr& scalar) const;

 private:
  Expr next(const SGD& sgd, Expr g);
  Expr next(const AdaGrad& adagrad, Expr g);
  Expr next(const AdaDelta& adadelta, Expr g);
  Expr next(const RMSprop& rmsprop, Expr g);
  Expr next(const Adam& adam, const Expr& g);
  Expr next(const AdamW& adam, const Expr& g);
  template <class Options>
  Expr adam_change(const Options& adam, const Expr& g);
  Expr decayed(const Expr& g) const;
  Expr running_mean(const Expr& mean, double decay, const Expr& value);

  Expr w_;
  Expr number_;
  Expr rate_;
  double weight_decay_;
};

}  // namespace gyre
