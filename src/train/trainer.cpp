#include "gyre/train/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/layers/ctc.hpp"
#include "gyre/layers/losses.hpp"
#include "layers/network/causality.hpp"
#include "train/evaluation/evaluator.hpp"
#include "train/example_split.hpp"
#include "train/loop/train_options.hpp"
#include "train/loop/training_loop.hpp"

namespace gyre {
namespace {

constexpr std::int64_t evaluation_batch_size = 256;

/// A row for each prefix of the parameters' names.
std::vector<LayerSummary> summarise(const std::vector<Parameter>& parameters) {
  std::vector<LayerSummary> layers;
  for (const Parameter& parameter : parameters) {
    const std::string name = parameter.variable.name().substr(0, parameter.variable.name().rfind('.'));
    auto layer = std::ranges::find(layers, name, &LayerSummary::name);
    if (layer == layers.end()) layer = layers.insert(layer, LayerSummary{name});
    (parameter.trainable ? layer->trainable : layer->not_trainable) += parameter.variable.value().size();
  }
  return layers;
}

/// A `TargetHead`, whose layer is null if the model's own output meets the target.
struct HeadParts {
  Layer* layer;
  const Loss* loss;
  double weight;
};

/// The model and its heads, each once.
std::vector<Layer*> layers_of(Layer& model, const std::vector<HeadParts>& heads) {
  std::vector<Layer*> layers{&model};
  for (const HeadParts& head : heads) {
    if (head.layer != nullptr && std::ranges::count(layers, head.layer) == 0) layers.push_back(head.layer);
  }
  return layers;
}

void check_heads(const std::vector<HeadParts>& heads, const Signature& signature) {
  if (heads.size() != signature.targets.size()) {
    fail("The data has ", signature.targets.size(), " targets, and the Trainer ", heads.size(),
         heads.size() == 1 ? " loss" : " losses", "; give it a gyre::TargetHead for each target");
  }
  const auto is_valid = [](const HeadParts& head) { return std::isfinite(head.weight) && head.weight >= 0; };
  if (!std::ranges::all_of(heads, is_valid) ||
      std::ranges::none_of(heads, [](const HeadParts& head) { return head.weight > 0; })) {
    fail("The weights of the heads must be at least 0, and one must be above 0");
  }
}

void add_loss(Network& network, const HeadParts& parts, const NeuralVariable& output, const Field& target,
              bool is_only_one) {
  const Loss& loss = *parts.loss;
  Head& head =
      network.heads.emplace_back(make_head(loss, output, target, placeholder_named(network.inputs, target.name)));
  head.name = is_only_one ? "output" : target.name;
  head.loss_weight = parts.weight;
  if (dynamic_cast<const CrossEntropy*>(&loss) != nullptr) head.loss_type = "cross_entropy";
  if (dynamic_cast<const CTC*>(&loss) != nullptr) head.loss_type = "ctc";
  const NeuralVariable term = parts.weight == 1 ? head.loss.mean() : parts.weight * head.loss.mean();
  network.loss = network.loss.defined() ? network.loss + term : term;
}

Network network_of(Graph& graph, Layer& model, const std::vector<HeadParts>& heads, const Signature& signature) {
  check_heads(heads, signature);
  const std::vector<Layer*> layers = layers_of(model, heads);
  // The state lets the saved model stream. Training leaves it at zero unless the data asks for it.
  if (std::ranges::all_of(layers, &Layer::causal)) std::ranges::for_each(layers, &Layer::carry_state);

  Network network;
  network.inputs = make_placeholders(graph, signature);
  std::vector<NeuralVariable> inputs;
  for (const Field& field : signature.inputs) {
    const Expr raw = placeholder_named(network.inputs, field.name);
    const NeuralVariable input(field.is_label() ? raw : field.scaled(raw));
    inputs.push_back(field.ragged ? input.with_lengths(placeholder_named(network.inputs, field.lengths_name()))
                                  : input);
  }
  const NeuralVariable shared = model(inputs);
  std::vector<NeuralVariable> outputs;
  outputs.reserve(heads.size());
  for (const HeadParts& head : heads) outputs.push_back(head.layer != nullptr ? (*head.layer)(shared) : shared);
  network.penalties = penalty_terms(graph);
  network.causal = network.says_causal = std::ranges::all_of(layers, &Layer::causal);
  if (std::ranges::any_of(signature.inputs, &Field::per_step)) {
    const std::optional<std::string> layer = layer_that_relates_steps(signature, outputs);
    network.causal = !layer;
    if (layer && !layer->empty() && network.says_causal) network.non_causal_layer = "the layer " + in_quotes(*layer);
  }
  if (signature.carry_state && !network.causal) {
    fail("The data carries state, which needs a causal model", network.says_causal ? earlier_steps_remedy : "");
  }
  if (signature.carry_state) outputs = with_training_state(signature, outputs, network.penalties);

  for (std::size_t i = 0; i < heads.size(); ++i)
    add_loss(network, heads[i], outputs[i], signature.targets[i], heads.size() == 1);
  std::set<std::string> known;
  for (const Layer* layer : layers) {
    // A head may be a part of the model.
    std::ranges::copy_if(layer->parameters(), std::back_inserter(network.parameters),
                         [&](const Parameter& parameter) { return known.insert(parameter.variable.name()).second; });
  }
  network.layers = summarise(network.parameters);
  return network;
}

Hardware hardware_of(const RunOptions& options) { return {options.device, options.threads}; }

}  // namespace

struct Trainer::State {
  State(Layer& layer, const std::vector<HeadParts>& heads, Dataset dataset, RunOptions how)
      : data(std::move(dataset)), options(std::move(how)) {
    auto graph = std::make_shared<Graph>(options.seed);
    network = network_of(*graph, layer, heads, data.signature);
    model = saved_model_of(graph, network, data.signature, {{"seed", options.seed}});
    prediction_inputs = network.inputs;
    std::erase_if(prediction_inputs, [&](const Placeholder& input) {
      return std::ranges::count(data.signature.targets, input.name, &Field::name) > 0;
    });
    std::vector<Expr> predictions;
    predictions.reserve(heads.size());
    for (const Head& head : network.heads) predictions.push_back(head.prediction);
    predict = compile(expressions_of(prediction_inputs), predictions, hardware_of(options).options());
  }

  Dataset data;
  RunOptions options;
  Network network;
  SavedModel model;
  std::vector<Monitor> monitors;
  Function predict;
  std::vector<Placeholder> prediction_inputs;
};

Trainer::Trainer(Layer& model, const Loss& loss, Dataset data, RunOptions options)
    : state_(std::make_unique<State>(model, std::vector<HeadParts>{{nullptr, &loss, 1}}, std::move(data),
                                     std::move(options))) {}

Trainer::Trainer(Layer& model, const std::vector<TargetHead>& heads, Dataset data, RunOptions options) {
  std::vector<HeadParts> parts;
  parts.reserve(heads.size());
  for (const TargetHead& head : heads) parts.push_back({&head.layer, &head.loss, head.weight});
  state_ = std::make_unique<State>(model, parts, std::move(data), std::move(options));
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const NeuralVariable& Trainer::output() const { return state_->network.heads.front().output; }

const NeuralVariable& Trainer::output(const std::string& target) const {
  std::vector<std::string> targets;
  for (const Head& head : state_->network.heads) {
    if (targets.emplace_back(head.target) == target) return head.output;
  }
  fail("The data has no target ", in_quotes(target), "; ", suggestion(target, targets));
}

void Trainer::monitor(const std::string& name, const Expr& value) {
  if (!value.defined() || &value.graph() != state_->model.graph.get() || value.rank() != 0) {
    fail("The monitored value \"", name, "\" must be a scalar of this trainer's model, such as a mean");
  }
  if (name == "loss" || name == "count" || name == "gradient_norm" ||
      (name == "penalty" && !state_->network.penalties.empty()) ||
      std::ranges::find(state_->monitors, name, &Monitor::name) != state_->monitors.end()) {
    fail("The name \"", name, "\" is taken; give the monitored value another");
  }
  state_->monitors.push_back({name, value});
}

TrainResult Trainer::train(const TrainOptions& settings, const Callbacks& callbacks) {
  State& state = *state_;
  state.model.config["train"] = checked_json(settings);
  Cluster alone;
  return gyre::train({state.network, state.model, state.data, settings, alone, callbacks,
                      StepOptions{state.monitors, hardware_of(state.options)}, state.options.folder,
                      state.options.existing});
}

Scores Trainer::evaluate(const ExampleTensors& examples) const {
  return evaluate(with_names(examples, state_->data.signature));
}

Scores Trainer::evaluate(const NamedExamples& examples) const {
  const SavedModel& model = state_->model;
  if (model.signature.carry_state) fail("Examples stand alone, so they cannot score a model whose data carries state");
  const auto split = split_of(examples, model.signature, {.batch_size = evaluation_batch_size, .shuffle = false});
  Cluster alone;
  return Evaluator(model, metric_names(model, /*only_defaults=*/false), hardware_of(state_->options))
      .run(*split, alone);
}

Tensor Trainer::predict(const Tensor& inputs, const std::optional<Tensor>& lengths) const {
  return predict(with_names({.inputs = inputs}, state_->data.signature).inputs, lengths).at("output");
}

std::map<std::string, Tensor> Trainer::predict(const NamedTensors& inputs, const std::optional<Tensor>& lengths) const {
  const Batch batch = input_batch(inputs, lengths, state_->data.signature);
  const std::vector<Tensor> values = state_->predict.call(arguments_of(batch, state_->prediction_inputs));
  std::map<std::string, Tensor> results;
  for (std::size_t i = 0; i < values.size(); ++i) results[state_->network.heads[i].name] = values[i];
  return results;
}

void Trainer::save(const std::string& path) const { save_model(path, state_->model); }

}  // namespace gyre
