#include "gyre/train/optimize.hpp"

#include <map>

#include "core/graph/scope.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/ops.hpp"
#include "train/loop/train_options.hpp"
#include "train/optimizers/optimizer.hpp"

namespace gyre {
namespace {

std::string unused_state_prefix(const Graph& graph) {
  std::string prefix = "optimizer/";
  for (int number = 2; graph.find_variable(prefix + "steps"); ++number) prefix = message("optimizer_", number, '/');
  return prefix;
}

void require_parameters(const char* function, const std::vector<Variable>& parameters) {
  if (parameters.empty()) fail(function, ": there are no parameters; a layer makes its own when it is first called");
}

OptimizerUpdates updates_for(const char* function, const Expr& loss, const std::vector<Expr>& gradients,
                             const std::vector<Variable>& parameters, const OptimizeOptions& options) {
  Graph& graph = loss.graph();
  if (current_scope(graph) != root_scope(graph)) fail(function, ": call it outside the body of any loop");
  const TrainOptions settings{.optimizer = options.optimizer,
                              .clip_norm = options.clip_norm,
                              .clip_value = options.clip_value,
                              .l1 = options.l1,
                              .l2 = options.l2,
                              .groups = options.groups};
  checked_json(settings);
  std::map<std::string, Expr> by_name;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Expr stored = parameters[i].stored();
    const std::string what = message(function, ": the gradient of ", in_quotes(parameters[i].name()));
    require_visible(graph, gradients[i], what);
    if (type_of(gradients[i]) != type_of(stored)) fail(what, " is ", gradients[i], ", but the parameter is ", stored);
    if (!by_name.emplace(parameters[i].name(), gradients[i]).second)
      fail(function, ": the parameter ", in_quotes(parameters[i].name()), " is listed twice");
  }
  const std::vector<TrainedGroup> groups = trained_groups(parameters, settings);
  if (groups.empty()) fail(function, ": all parameters are in frozen groups");
  std::vector<Expr> ordered;
  for (const Variable& parameter : parameters_of(groups)) ordered.push_back(by_name.at(parameter.name()));

  const Expr& factor = options.learning_rate_factor;
  if (factor.defined() && factor.rank() != 0) fail(function, ": learning_rate_factor must be a scalar, not ", factor);
  OptimizerSetup setup{.state_prefix = unused_state_prefix(graph)};
  for (const TrainedGroup& group : groups) {
    const Expr rate = graph.full(float64, {}, group.learning_rate);
    setup.learning_rates.push_back(factor.defined() ? rate * cast(factor, float64) : rate);
  }
  const OptimizerStep step = build_optimizer_step(settings, groups, loss, ordered, setup);
  return {step.updates, step.gradient_norm, step.applied, step.state};
}

}  // namespace

OptimizerUpdates minimize(const Expr& loss, const std::vector<Variable>& parameters, const OptimizeOptions& options) {
  require_parameters("minimize", parameters);
  if (loss.rank() != 0) fail("minimize: the loss must be a scalar, not ", loss, "; take its mean");
  return updates_for("minimize", loss, grad(loss, parameters), parameters, options);
}

OptimizerUpdates apply_gradients(const std::vector<Expr>& gradients, const std::vector<Variable>& parameters,
                                 const OptimizeOptions& options) {
  require_parameters("apply_gradients", parameters);
  if (gradients.size() != parameters.size())
    fail("apply_gradients: there are ", gradients.size(), " gradients for ", parameters.size(), " parameters");
  const Expr no_loss = parameters[0].stored().graph().zeros(float32, {});
  return updates_for("apply_gradients", no_loss, gradients, parameters, options);
}

std::vector<Variable> trainable_parameters(const Layer& layer) {
  std::vector<Variable> variables;
  for (const Parameter& parameter : layer.parameters()) {
    if (parameter.trainable) variables.push_back(parameter.variable);
  }
  return variables;
}

}  // namespace gyre
