#include "train/optimizers/optimizer.hpp"

#include "core/graph/node.hpp"
#include "gyre/core/ops.hpp"
#include "train/optimizers/update_rule.hpp"

namespace gyre {
namespace {

Variable add_state(OptimizerStep& step, Graph& graph, const std::string& name, const Tensor& initial) {
  return step.state.emplace_back(fresh_state(graph, name, initial));
}

/// The step of one parameter, with its state in variables.
class ParameterStep final : public UpdateRule {
 public:
  /// `changes` says where the weights and the state change: a scalar, or one for each row.
  ParameterStep(OptimizerStep& step, const std::string& state_prefix, const Variable& parameter, const Expr& changes,
                const Expr& number, const Expr& rate, double weight_decay)
      : UpdateRule(parameter.stored(), number, rate, weight_decay),
        step_(step),
        state_prefix_(state_prefix),
        parameter_(parameter),
        changes_(changes) {}

  /// The new weights.
  Expr apply(const Optimizer& optimizer, const ClippedGradient& gradient) {
    const auto* sgd = std::get_if<SGD>(&optimizer);
    if (sgd != nullptr && sgd->momentum == 0 && weight_decay() == 0 && changes_.is(step_.applied)) {
      // In this form, the compiler updates only the rows of an embedding that the batch used.
      const Expr factor = gradient.scale.defined() ? narrow(rate()) * narrow(gradient.scale) : narrow(rate());
      return weights() - select(changes_, factor, 0) * select(changes_, gradient.values, 0);
    }
    return select(changes_, new_weights(optimizer, gradient), weights());
  }

  Variable average(const Average& kind, const Expr& latest) {
    Graph& graph = latest.graph();
    const auto* moving = std::get_if<ExponentialAverage>(&kind);
    const Variable mean = add_state(step_, graph, "average/" + parameter_.name(), parameter_.value());
    const std::int64_t left_out = moving != nullptr ? moving->after_steps : std::get<UniformAverage>(kind).after_steps;
    const Expr count = maximum(number() - left_out, 1);
    const Expr share = moving != nullptr ? graph.full(float64, {}, 1 - moving->decay) : 1 / count;
    const Expr value = select(count > 1, mean.stored() + narrow(share) * (latest - mean.stored()), latest);
    step_.updates.push_back({mean, select(step_.applied, value, mean.stored())});
    return mean;
  }

 private:
  Expr state(const std::string& name, double initial) override {
    const Tensor values = Tensor::full(weights().dtype(), parameter_.value().shape(), initial);
    return add_state(step_, weights().graph(), state_name(state_prefix_, name, parameter_), values).stored();
  }

  Expr write(const Expr& old, const Expr& value) override {
    step_.updates.push_back({old.node()->attributes.variable, select(changes_, value, old)});
    return value;
  }

  OptimizerStep& step_;
  const std::string& state_prefix_;
  Variable parameter_;
  Expr changes_;
};

/// Booleans that broadcast over a table, and are true for the rows whose gradient is not all zero.
Expr rows_with_gradient(const Expr& gradient) {
  std::vector<int> axes;
  for (int axis = 1; axis < gradient.rank(); ++axis) axes.push_back(axis);
  return (axes.empty() ? abs(gradient) : max(abs(gradient), axes, true)) > 0;
}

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

/// Added in pairs, so that no parameter is far from the norm in the graph, which the compiler searches.
Expr sum_of_squares(Graph& graph, std::span<const Expr> gradients) {
  if (gradients.empty()) return graph.zeros(float64, {});
  if (gradients.size() == 1) return cast(sum(square(gradients[0])), float64);
  const Expr first = sum_of_squares(graph, gradients.first(gradients.size() / 2));
  return first + sum_of_squares(graph, gradients.subspan(gradients.size() / 2));
}

}  // namespace

Variable fresh_state(Graph& graph, const std::string& name, const Tensor& initial) {
  const std::optional<Variable> old = graph.find_variable(name);
  if (old) old->set(initial);
  return old ? *old : graph.variable(name, initial);
}

std::string state_name(const std::string& prefix, const std::string& name, const Variable& parameter) {
  return prefix + name + "/" + parameter.name();
}

OptimizerStep build_optimizer_step(const TrainOptions& settings, const std::vector<TrainedGroup>& groups,
                                   const Expr& loss, const std::vector<Expr>& gradients, const OptimizerSetup& setup) {
  Graph& graph = loss.graph();
  const LayerLabel label(graph, "optimizer");
  std::vector<Expr> penalised = gradients;
  add_penalties(groups, penalised);

  OptimizerStep step;
  const Expr squares = sum_of_squares(graph, penalised);
  step.gradient_norm = sqrt(setup.other_squares.defined() ? squares + cast(setup.other_squares, float64) : squares);
  step.applied = is_finite(step.gradient_norm) && is_finite(loss);
  const Expr scale = clip_scale(settings, step.gradient_norm);

  step.count = add_state(step, graph, setup.state_prefix + "steps", 0.0);
  const Expr number = step.count.stored() + 1;
  step.updates.push_back({step.count, select(step.applied, number, step.count.stored())});

  std::size_t position = 0;
  for (const TrainedGroup& group : groups) {
    const std::size_t index = step.learning_rates.size();
    const Expr rate = setup.learning_rates.empty() ? graph.input("learning_rate/" + std::to_string(index), float64, {})
                                                   : setup.learning_rates[index];
    step.learning_rates.push_back(rate);
    for (const Variable& parameter : group.parameters) {
      const Expr changes = setup.lazy.contains(parameter.name())
                               ? step.applied && rows_with_gradient(gradients[position])
                               : step.applied;
      ParameterStep parameter_step(step, setup.state_prefix, parameter, changes, number, rate, group.weight_decay);
      const Expr weights = parameter_step.apply(settings.optimizer, clipped(settings, penalised[position++], scale));
      step.updates.push_back({parameter, weights});
      if (!std::holds_alternative<NoAverage>(settings.average)) {
        step.averages.push_back(parameter_step.average(settings.average, weights));
      }
    }
  }
  return step;
}

}  // namespace gyre
