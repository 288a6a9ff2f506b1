#include "train/saved_network.hpp"

#include <algorithm>
#include <limits>

#include "core/messages/message.hpp"
#include "gyre/layers/losses.hpp"
#include "model/file/shown_graph.hpp"

namespace gyre {
namespace {

std::string measure_name(std::string_view kind, const std::string& output) { return message(kind, '/', output); }

void add_measures(SavedModel& model, const Head& head) {
  const auto add = [&](std::string_view kind, const Expr& value) {
    model.measures.push_back({measure_name(kind, head.name), value});
  };
  add(measure::loss_sum, head.loss_weight * head.loss.sum.test());
  add(measure::loss_divisor, head.loss.weight);
  add(measure::count, head.loss.count);
  if (head.loss_type == "ctc") return;
  if (!model.signature.find(head.target)->is_label()) {
    add(measure::predicted, head.point_prediction);
    return;
  }
  if (head.loss_type != "cross_entropy") {
    add(measure::predicted, cast(argmax(head.prediction), int32));
    return;
  }
  add(measure::predicted, cast(argmax(head.output.test()), int32));
  // Perplexity takes no class weights or smoothing. Without those, the compiler merges this with the loss.
  const Expr target = placeholder_named(model.inputs, head.target);
  add(measure::nll, CrossEntropy()(head.output, target).sum.test());
}

}  // namespace

SavedModel saved_model_of(std::shared_ptr<Graph> graph, const Network& network, const Signature& signature,
                          Json config) {
  SavedModel model;
  model.graph = std::move(graph);
  model.config = std::move(config);
  model.signature = signature;
  model.inputs = network.inputs;
  model.state = model.graph->get_updates("test");
  model.causal = network.causal;
  model.says_causal = network.says_causal;
  model.non_causal_layer = network.non_causal_layer;
  model.weights = variables_of(network, /*only_trainable=*/false);
  for (const Tie& tie : network.ties) model.aliases[tie.alias] = tie.variable.name();
  for (const Head& head : network.heads) {
    model.outputs.push_back({head.name, head.prediction, head.per_step, head.output.lengths(), head.target});
    if (head.loss_type == "ctc") model.outputs.back().decoding = "ctc";
    add_measures(model, head);
  }
  model.decoder = network.decoder;
  if (model.decoder) model.outputs[0].decoding = "decoder";
  model.shown = shown_to_json(model);
  complete_stream_state(model, /*has_weights=*/false);
  return model;
}

Expr find_measure(const SavedModel& model, std::string_view kind, const SavedModel::Output& output) {
  const auto found = std::ranges::find(model.measures, measure_name(kind, output.name), &SavedModel::Measure::name);
  return found == model.measures.end() ? Expr() : found->value;
}

Expr checked_prediction(const SavedModel& model, const SavedModel::Output& output) {
  const Expr predicted = find_measure(model, measure::predicted, output);
  if (!predicted.defined() || !is_integer(predicted.dtype())) return predicted;
  const Expr finite = abs(sum(output.value, {-1})) <= std::numeric_limits<float>::max();
  return select(reshape(finite, predicted.shape()), predicted, Field::missing_label);
}

std::vector<Variable> variables_of(const Network& network, bool only_trainable) {
  std::vector<Variable> variables;
  for (const Parameter& parameter : network.parameters) {
    if (parameter.trainable || !only_trainable) variables.push_back(parameter.variable);
  }
  return variables;
}

std::vector<Expr> expressions_of(const std::vector<Placeholder>& inputs) {
  std::vector<Expr> expressions;
  expressions.reserve(inputs.size());
  for (const Placeholder& input : inputs) expressions.push_back(input.value);
  return expressions;
}

std::vector<Tensor> arguments_of(const Batch& batch, const std::vector<Placeholder>& inputs) {
  std::vector<Tensor> arguments;
  for (const Placeholder& input : inputs) {
    const auto found = batch.find(input.name);
    if (found == batch.end()) fail("The data's batch has no tensor \"", input.name, "\", which its signature names");
    arguments.push_back(found->second);
  }
  return arguments;
}

}  // namespace gyre
