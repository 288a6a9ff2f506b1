#include "gyre/train/trainer.hpp"

#include <algorithm>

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

Network network_of(Graph& graph, Layer& model, const Loss& loss, const Signature& signature) {
  if (signature.targets.size() != 1) fail("A Trainer takes data with one target, not ", signature.targets.size());
  // The state lets the saved model stream. Training leaves it at zero unless the data asks for it.
  if (model.causal()) model.carry_state();

  Network network;
  network.inputs = make_placeholders(graph, signature);
  std::vector<NeuralVariable> inputs;
  for (const Field& field : signature.inputs) {
    const Expr raw = placeholder_named(network.inputs, field.name);
    const NeuralVariable input(field.is_label() ? raw : field.scaled(raw));
    inputs.push_back(field.ragged ? input.with_lengths(placeholder_named(network.inputs, field.lengths_name()))
                                  : input);
  }
  std::vector<NeuralVariable> outputs{model(inputs)};
  network.causal = network.says_causal = model.causal();
  if (std::ranges::any_of(signature.inputs, &Field::per_step)) {
    const std::optional<std::string> layer = layer_that_relates_steps(signature, outputs);
    network.causal = !layer;
    if (layer && !layer->empty() && network.says_causal) network.non_causal_layer = "the layer " + in_quotes(*layer);
  }
  if (signature.carry_state && !network.causal) {
    fail("The data carries state, which needs a causal model", network.says_causal ? earlier_steps_remedy : "");
  }
  if (signature.carry_state) outputs = with_training_state(signature, outputs);

  const Field& target = signature.targets.front();
  Head& head =
      network.heads.emplace_back(make_head(loss, outputs[0], target, placeholder_named(network.inputs, target.name)));
  head.name = "output";
  if (dynamic_cast<const CrossEntropy*>(&loss) != nullptr) head.loss_type = "cross_entropy";
  if (dynamic_cast<const CTC*>(&loss) != nullptr) head.loss_type = "ctc";
  network.loss = head.loss.mean();
  network.parameters = model.parameters();
  network.layers = summarise(network.parameters);
  return network;
}

Hardware hardware_of(const RunOptions& options) { return {options.device, options.threads}; }

}  // namespace

struct Trainer::State {
  Dataset data;
  RunOptions options;
  Network network;
  SavedModel model;
  std::vector<Monitor> monitors;
  Function predict;
  std::vector<Placeholder> prediction_inputs;
};

Trainer::Trainer(Layer& model, const Loss& loss, Dataset data, RunOptions options)
    : state_(std::make_unique<State>(State{std::move(data), std::move(options)})) {
  State& state = *state_;
  const Signature& signature = state.data.signature;
  auto graph = std::make_shared<Graph>(state.options.seed);
  state.network = network_of(*graph, model, loss, signature);
  state.model = saved_model_of(graph, state.network, signature, {{"seed", state.options.seed}});
  state.prediction_inputs = state.network.inputs;
  std::erase_if(state.prediction_inputs, [&](const auto& input) { return input.name == signature.targets[0].name; });
  state.predict = compile(expressions_of(state.prediction_inputs), {state.network.heads.front().prediction},
                          hardware_of(state.options).options());
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

const NeuralVariable& Trainer::output() const { return state_->network.heads.front().output; }

void Trainer::monitor(const std::string& name, const Expr& value) {
  if (!value.defined() || &value.graph() != state_->model.graph.get() || value.rank() != 0) {
    fail("The monitored value \"", name, "\" must be a scalar of this trainer's model, such as a mean");
  }
  if (name == "loss" || name == "count" || name == "gradient_norm" ||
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
  const SavedModel& model = state_->model;
  if (model.signature.carry_state) fail("Examples stand alone, so they cannot score a model whose data carries state");
  const auto split = split_of(examples, model.signature, {.batch_size = evaluation_batch_size, .shuffle = false});
  Cluster alone;
  return Evaluator(model, metric_names(model, /*usual=*/false), hardware_of(state_->options)).run(*split, alone);
}

Tensor Trainer::predict(const Tensor& inputs, const std::optional<Tensor>& lengths) const {
  const Batch batch = input_batch(inputs, lengths, state_->data.signature);
  return state_->predict.call(arguments_of(batch, state_->prediction_inputs)).front();
}

void Trainer::save(const std::string& path) const { save_model(path, state_->model); }

}  // namespace gyre
