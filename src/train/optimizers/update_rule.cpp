#include "train/optimizers/update_rule.hpp"

#include "gyre/core/ops.hpp"

namespace gyre {

Expr UpdateRule::new_weights(const Optimizer& optimizer, const ClippedGradient& gradient) {
  const Expr g = gradient.scale.defined() ? gradient.values * narrow(gradient.scale) : gradient.values;
  return std::visit([&](const auto& rule) { return next(rule, g); }, optimizer);
}

Expr UpdateRule::next(const SGD& sgd, Expr g) {
  g = decayed(g);
  if (sgd.momentum == 0) return w_ - narrow(rate_) * g;
  const Expr momentum = state("momentum", 0);
  // The first step is not dampened.
  const Expr share = sgd.dampening == 0 ? g : narrow(1 - sgd.dampening * cast(number_ > 1, float64)) * g;
  const Expr velocity = write(momentum, sgd.momentum * momentum + share);
  return w_ - narrow(rate_) * (sgd.nesterov ? g + sgd.momentum * velocity : velocity);
}

Expr UpdateRule::next(const AdaGrad& adagrad, Expr g) {
  g = decayed(g);
  const Expr squares = state("squares", adagrad.initial_accumulator);
  const Expr accumulator = write(squares, squares + g * g);
  const Expr rate = rate_ / (1 + (number_ - 1) * adagrad.learning_rate_decay);
  return w_ - narrow(rate) * g / (sqrt(accumulator) + adagrad.epsilon);
}

Expr UpdateRule::next(const AdaDelta& adadelta, Expr g) {
  g = decayed(g);
  const Expr squares = running_mean(state("squares", 0), adadelta.rho, g * g);
  const Expr changes = state("squared_changes", 0);
  const Expr change = sqrt(changes + adadelta.epsilon) / sqrt(squares + adadelta.epsilon) * g;
  running_mean(changes, adadelta.rho, change * change);
  return w_ - narrow(rate_) * change;
}

Expr UpdateRule::next(const RMSprop& rmsprop, Expr g) {
  g = decayed(g);
  Expr variance = running_mean(state("squares", 0), rmsprop.alpha, g * g);
  if (rmsprop.centered) {
    // Rounding can take the difference below zero when the gradient is steady.
    variance = maximum(variance - square(running_mean(state("mean", 0), rmsprop.alpha, g)), 0);
  }
  Expr change = g / (sqrt(variance) + rmsprop.epsilon);
  if (rmsprop.momentum != 0) {
    const Expr momentum = state("momentum", 0);
    change = write(momentum, rmsprop.momentum * momentum + change);
  }
  return w_ - narrow(rate_) * change;
}

Expr UpdateRule::next(const Adam& adam, const Expr& g) { return w_ - adam_change(adam, decayed(g)); }

Expr UpdateRule::next(const AdamW& adam, const Expr& g) {
  return w_ * narrow(1 - rate_ * weight_decay_) - adam_change(adam, g);
}

template <class Options>
Expr UpdateRule::adam_change(const Options& adam, const Expr& g) {
  const Expr mean = running_mean(state("mean", 0), adam.beta1, g);
  Expr squares = running_mean(state("squares", 0), adam.beta2, g * g);
  if (adam.amsgrad) {
    const Expr largest = state("largest_squares", 0);
    squares = write(largest, maximum(largest, squares));
  }
  const Expr step_size = narrow(rate_ / (1 - pow(adam.beta1, number_)));
  const Expr correction = narrow(1 / sqrt(1 - pow(adam.beta2, number_)));
  return step_size * mean / (sqrt(squares) * correction + adam.epsilon);
}

Expr UpdateRule::narrow(const Expr& scalar) const { return cast(scalar, w_.dtype()); }

Expr UpdateRule::decayed(const Expr& g) const { return weight_decay_ == 0 ? g : g + weight_decay_ * w_; }

Expr UpdateRule::running_mean(const Expr& mean, double decay, const Expr& value) {
  return write(mean, decay * mean + (1 - decay) * value);
}

Expr clip_scale(const TrainOptions& settings, const Expr& norm) {
  return settings.clip_norm ? minimum(*settings.clip_norm / (norm + 1e-6), 1) : Expr();
}

ClippedGradient clipped(const TrainOptions& settings, const Expr& gradient, const Expr& scale) {
  if (!settings.clip_value) return {gradient, scale};
  const Expr scaled = scale.defined() ? gradient * cast(scale, gradient.dtype()) : gradient;
  return {clamp(scaled, -*settings.clip_value, *settings.clip_value), {}};
}

bool rests_without_gradient(const Optimizer& optimizer) {
  const auto* sgd = std::get_if<SGD>(&optimizer);
  return (sgd != nullptr && sgd->momentum == 0) || std::holds_alternative<AdaGrad>(optimizer);
}

}  // namespace gyre
