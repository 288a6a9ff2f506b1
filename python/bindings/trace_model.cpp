#include "core/messages/message.hpp"
#include "io/memory_files.hpp"
#include "leaf_binder.hpp"
#include "model/file/float64_model.hpp"
#include "train/saved_network.hpp"
#include "train/weights.hpp"

namespace gyre::python {
namespace {

/// A model file holds only the test side. Dropout, batch statistics and penalties come from building its config again.
struct Rebuilt {
  Graph graph;
  Network network;
};

/// Null for a model whose config does not make its weights: one that was imported, or needs a plugin.
std::unique_ptr<Rebuilt> rebuild(const SavedModel& model) {
  if (model.config.find("model") == nullptr || model.config.find("loss") == nullptr) return nullptr;
  auto rebuilt = std::make_unique<Rebuilt>();
  try {
    const Registry builtins;
    const Options root(Json{{"model", model.config.at("model")}, {"loss", model.config.at("loss")}});
    const NetworkConfig config(root, builtins);
    root.finish();
    rebuilt->network = config.build(rebuilt->graph, model.signature, {.dry_run = true});
    set_values(variables_of(rebuilt->network, /*only_trainable=*/false), values_of(model.weights));
  } catch (const Error&) {
    return nullptr;
  }
  return rebuilt->network.parameters.size() == model.weights.size() ? std::move(rebuilt) : nullptr;
}

void add_model_inputs(LeafBinder& binder, const Signature& signature, const std::vector<Placeholder>& placeholders) {
  for (const Field& field : signature.inputs)
    binder.add_argument(placeholder_named(placeholders, field.name), field.name);
  for (const Field& field : signature.inputs) {
    if (!field.ragged) continue;
    const Expr lengths = placeholder_named(placeholders, field.lengths_name());
    if (!binder.is_bound(lengths)) binder.add_argument(lengths, field.lengths_name());
  }
}

Trace training_side(Rebuilt& rebuilt, const Signature& signature, const CallRequest& request) {
  const Network& network = rebuilt.network;
  Trace trace{.has_penalty = !network.penalties.empty()};
  LeafBinder binder(rebuilt.graph, trace, request);
  add_model_inputs(binder, signature, network.inputs);
  binder.add_weights_and_seed(network.parameters);
  for (const Head& head : network.heads) {
    binder.bind(head.output.test(), binder.copied(head.output.train()));
    trace.results.push_back(binder.copied(head.prediction));
  }
  binder.add_further_results(network.penalty(), network.heads[0].prediction, network.heads[0].output.lengths());
  return trace;
}

}  // namespace

Trace trace_model(std::string_view bytes, const CallRequest& request) {
  const SavedModel model = parse_model(bytes, "the model");
  if (model.decoder) fail("this model writes its output a token at a time, so it cannot be a module; use gyre.load");
  const std::unique_ptr<Rebuilt> rebuilt = request.training ? rebuild(model) : nullptr;
  if (rebuilt) return training_side(*rebuilt, model.signature, request);
  if (request.gives_lengths && !model.outputs[0].per_step) fail("return_lengths: the output has no steps");

  std::vector<Parameter> parameters;
  for (const Variable& weight : model.weights) parameters.push_back({weight, is_floating(weight.value().dtype())});

  Trace trace;
  LeafBinder binder(*model.graph, trace, request);
  add_model_inputs(binder, model.signature, model.inputs);
  for (const Update& state : model.state) binder.start_at_zero(state.variable);
  binder.add_weights_and_seed(parameters);
  for (const SavedModel::Output& output : model.outputs) trace.results.push_back(binder.copied(output.value));
  binder.add_further_results(model.graph->zeros(float32, {}), model.outputs[0].value, model.outputs[0].lengths);
  return trace;
}

void save_with_weights(const std::string& path, std::string_view model_bytes, const WeightValues& weights) {
  const std::string source = "<model>.safetensors";
  MemoryFiles files{.inputs = {{source, model_bytes}}};
  const MemoryFiles::Scope scope(files);
  const SavedModel model = load_model(source);
  set_values(model.weights, weights);
  if (float64_model_bytes(source).empty()) return save_model(path, model);
  const SavedModel exact = load_float64_model(source);
  set_values(exact.weights, weights);
  save_model(path, model, exact);
}

}  // namespace gyre::python
