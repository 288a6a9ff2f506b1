#include "train/optimizers/optimizer.hpp"

#include "core/graph/node.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

/// A network that is trained a second time starts its old state anew, under the same names.
Variable add_state(OptimizerStep& step, Graph& graph, const std::string& name, const Tensor& initial) {
  const std::optional<Variable> old = graph.find_variable(name);
  if (old) old->set(initial);
  return step.state.emplace_back(old ? *old : graph.variable(name, initial));
}

/// The step of one parameter. Each optimizer is an overload, with PyTorch's equations.
class ParameterStep {
 public:
  /// `number` counts this step among those applied, from 1. It and `rate` are float64 scalars.
  ParameterStep(OptimizerStep& step, const std::string& state_prefix, const Variable& parameter, const Expr& number,
                const Expr& rate, double weight_decay)
      : step_(step),
        state_prefix_(state_prefix),
        parameter_(parameter),
        w_(parameter.stored()),
        number_(number),
        rate_(rate),
        weight_decay_(weight_decay) {}

  /// The new weights, for the gradient `scale * gradient`; without `scale`, for `gradient`.
  Expr apply(const Optimizer& optimizer, const Expr& gradient, const Expr& scale) {
    const auto* sgd = std::get_if<SGD>(&optimizer);
    if (sgd != nullptr && sgd->momentum == 0 && weight_decay_ == 0) {
      // In this form, the compiler updates only the rows of an embedding that the batch used.
      const Expr factor = scale.defined() ? narrow(rate_) * narrow(scale) : narrow(rate_);
      return w_ - select(step_.applied, factor, 0) * select(step_.applied, gradient, 0);
    }
    const Expr g = scale.defined() ? gradient * narrow(scale) : gradient;
    return select(step_.applied, std::visit([&](const auto& rule) { return next(rule, g); }, optimizer), w_);
  }

  Variable average(const Average& kind, const Expr& weights) {
    const auto* moving = std::get_if<ExponentialAverage>(&kind);
    const Variable mean = add_state(step_, w_.graph(), "average/" + parameter_.name(), parameter_.value());
    const std::int64_t left_out = moving != nullptr ? moving->after_steps : std::get<UniformAverage>(kind).after_steps;
    const Expr count = maximum(number_ - left_out, 1);
    const Expr share = moving != nullptr ? w_.graph().full(float64, {}, 1 - moving->decay) : 1 / count;
    write(mean, select(count > 1, mean.stored() + narrow(share) * (weights - mean.stored()), weights));
    return mean;
  }

 private:
  Expr next(const SGD& sgd, Expr g) {
    g = decayed(g);
    if (sgd.momentum == 0) return w_ - narrow(rate_) * g;
    const Variable momentum = slot("momentum");
    // The first step is not dampened.
    const Expr share = sgd.dampening == 0 ? g : narrow(1 - sgd.dampening * cast(number_ > 1, float64)) * g;
    const Expr velocity = write(momentum, sgd.momentum * momentum.stored() + share);
    return w_ - narrow(rate_) * (sgd.nesterov ? g + sgd.momentum * velocity : velocity);
  }

  Expr next(const AdaGrad& adagrad, Expr g) {
    g = decayed(g);
    const Variable squares = slot("squares", adagrad.initial_accumulator);
    const Expr accumulator = write(squares, squares.stored() + g * g);
    const Expr rate = rate_ / (1 + (number_ - 1) * adagrad.learning_rate_decay);
    return w_ - narrow(rate) * g / (sqrt(accumulator) + adagrad.epsilon);
  }

  Expr next(const AdaDelta& adadelta, Expr g) {
    g = decayed(g);
    const Expr squares = running_mean(slot("squares"), adadelta.rho, g * g);
    const Variable changes = slot("squared_changes");
    const Expr change = sqrt(changes.stored() + adadelta.epsilon) / sqrt(squares + adadelta.epsilon) * g;
    running_mean(changes, adadelta.rho, change * change);
    return w_ - narrow(rate_) * change;
  }

  Expr next(const RMSprop& rmsprop, Expr g) {
    g = decayed(g);
    Expr variance = running_mean(slot("squares"), rmsprop.alpha, g * g);
    if (rmsprop.centered) {
      // Rounding can take the difference below zero when the gradient is steady.
      variance = maximum(variance - square(running_mean(slot("mean"), rmsprop.alpha, g)), 0);
    }
    Expr change = g / (sqrt(variance) + rmsprop.epsilon);
    if (rmsprop.momentum != 0) {
      const Variable momentum = slot("momentum");
      change = write(momentum, rmsprop.momentum * momentum.stored() + change);
    }
    return w_ - narrow(rate_) * change;
  }

  Expr next(const Adam& adam, const Expr& g) { return w_ - adam_change(adam, decayed(g)); }

  Expr next(const AdamW& adam, const Expr& g) { return w_ * narrow(1 - rate_ * weight_decay_) - adam_change(adam, g); }

  template <class Options>
  Expr adam_change(const Options& adam, const Expr& g) {
    const Expr mean = running_mean(slot("mean"), adam.beta1, g);
    Expr squares = running_mean(slot("squares"), adam.beta2, g * g);
    if (adam.amsgrad) {
      const Variable largest = slot("largest_squares");
      squares = write(largest, maximum(largest.stored(), squares));
    }
    const Expr step_size = narrow(rate_ / (1 - pow(adam.beta1, number_)));
    const Expr correction = narrow(1 / sqrt(1 - pow(adam.beta2, number_)));
    return step_size * mean / (sqrt(squares) * correction + adam.epsilon);
  }

  Expr narrow(const Expr& scalar) const { return cast(scalar, w_.dtype()); }
  Expr decayed(const Expr& g) const { return weight_decay_ == 0 ? g : g + weight_decay_ * w_; }

  Variable slot(const std::string& name, double initial = 0) {
    return add_state(step_, w_.graph(), state_prefix_ + name + "/" + parameter_.name(),
                     Tensor::full(w_.dtype(), parameter_.value().shape(), initial));
  }

  Expr write(const Variable& variable, const Expr& value) {
    step_.updates.push_back({variable, select(step_.applied, value, variable.stored())});
    return value;
  }

  Expr running_mean(const Variable& mean, double decay, const Expr& value) {
    return write(mean, decay * mean.stored() + (1 - decay) * value);
  }

  OptimizerStep& step_;
  const std::string& state_prefix_;
  Variable parameter_;
  Expr w_;
  Expr number_;
  Expr rate_;
  double weight_decay_;
};

void add_penalties(const std::vector<TrainedGroup>& groups, std::vector<Expr>& gradients) {
  auto gradient = gradients.begin();
  for (const TrainedGroup& group : groups) {
    for (const Variable& parameter : group.parameters) {
      if (group.l1 != 0) *gradient = *gradient + group.l1 * sign(parameter.stored());
      if (group.l2 != 0) *gradient = *gradient + 2 * group.l2 * parameter.stored();
      ++gradient;
    }
  }
}

Expr norm_of(Graph& graph, const std::vector<Expr>& gradients) {
  Expr sum_of_squares = graph.zeros(float64, {});
  for (const Expr& gradient : gradients) sum_of_squares = sum_of_squares + cast(sum(square(gradient)), float64);
  return sqrt(sum_of_squares);
}

}  // namespace

OptimizerStep build_optimizer_step(const TrainOptions& settings, const std::vector<TrainedGroup>& groups,
                                   const Expr& loss, std::vector<Expr> gradients, const OptimizerSetup& setup) {
  Graph& graph = loss.graph();
  const LayerLabel label(graph, "optimizer");
  add_penalties(groups, gradients);

  OptimizerStep step;
  step.gradient_norm = norm_of(graph, gradients);
  step.applied = is_finite(step.gradient_norm) && is_finite(loss);
  const Expr clip_scale = settings.clip_norm ? minimum(*settings.clip_norm / (step.gradient_norm + 1e-6), 1) : Expr();

  const Variable steps = add_state(step, graph, setup.state_prefix + "steps", 0.0);
  const Expr number = steps.stored() + 1;
  step.updates.push_back({steps, select(step.applied, number, steps.stored())});

  auto next_gradient = gradients.begin();
  for (const TrainedGroup& group : groups) {
    const std::size_t index = step.learning_rates.size();
    const Expr rate = setup.learning_rates.empty() ? graph.input("learning_rate/" + std::to_string(index), float64, {})
                                                   : setup.learning_rates[index];
    step.learning_rates.push_back(rate);
    for (const Variable& parameter : group.parameters) {
      Expr gradient = *next_gradient++;
      Expr scale = clip_scale;
      if (settings.clip_value) {
        if (scale.defined()) gradient = gradient * cast(scale, gradient.dtype());
        gradient = clamp(gradient, -*settings.clip_value, *settings.clip_value);
        scale = Expr();
      }
      ParameterStep parameter_step(step, setup.state_prefix, parameter, number, rate, group.weight_decay);
      const Expr weights = parameter_step.apply(settings.optimizer, gradient, scale);
      step.updates.push_back({parameter, weights});
      if (!std::holds_alternative<NoAverage>(settings.average)) {
        step.averages.push_back(parameter_step.average(settings.average, weights));
      }
    }
  }
  return step;
}

}  // namespace gyre
