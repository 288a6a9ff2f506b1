#include "layers/network/layer_graph.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/plugin_types.hpp"
#include "gyre/layers/activation.hpp"
#include "gyre/layers/dense.hpp"
#include "gyre/layers/dropout.hpp"
#include "gyre/layers/embedding.hpp"
#include "gyre/layers/normalization.hpp"
#include "gyre/layers/shaping.hpp"
#include "layers/common.hpp"
#include "layers/decoder.hpp"
#include "layers/network/preload.hpp"

namespace gyre {
namespace {

constexpr const char* model_input = "input";

std::vector<std::string> keys_of(const LayerGraph::Values& values) {
  std::vector<std::string> keys;
  for (const auto& [name, value] : values) keys.push_back(name);
  return keys;
}

[[noreturn]] void refuse_input(const Options& layer, const std::string& name, const std::vector<std::string>& known) {
  layer.fail("inputs", message("no input or earlier layer is named ", in_quotes(name), "; ", suggestion(name, known)));
}

/// What the layers of a group call its inputs.
std::vector<std::string> group_inputs(std::size_t count) {
  std::vector<std::string> names{model_input};
  while (names.size() < count) names.push_back(message(model_input, '_', names.size() + 1));
  return names;
}

/// Whether each column of its output comes from the same column of its input.
bool keeps_columns(const Layer* layer) {
  return dynamic_cast<const Activation*>(layer) != nullptr || dynamic_cast<const Dropout*>(layer) != nullptr ||
         dynamic_cast<const BatchNorm*>(layer) != nullptr || dynamic_cast<const LayerNorm*>(layer) != nullptr;
}

void set_classes(LabelLayer& layer, const Options& options, const Field& labels) {
  if (!options.given("classes")) {
    layer.set_classes(labels.width());
    options.fill("classes", labels.width());
  } else if (options.filled().at("classes").as_integer() < labels.width()) {
    options.fail("classes", message("the data has ", labels.width(), "; leave it out to use that"));
  }
}

}  // namespace

LayerGraph::LayerGraph(const std::vector<Options>& list, const Registry& registry, bool numbered, const Adopt& adopt,
                       const Initializers& initializers) {
  for (const Options& options : list) layers_.push_back({.entry = LayerEntry(options, options.type(), registry)});
  name_layers(numbered);
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    Placed& placed = layers_[i];
    LayerEntry& entry = placed.entry;
    if (entry.shared) {
      placed.origin = layers_[require_earlier(i, "layer", *entry.shared)].origin;
      placed.layer = layers_[placed.origin].layer;
    } else {
      entry.made->set_initializers(entry.initializers.over(initializers));
      placed.origin = i;
      placed.layer = &adopt(placed.name, std::move(entry.made));
    }
    if (entry.tie) dynamic_cast<Dense&>(*placed.layer).tie_to(*layers_[require_earlier(i, "tie", *entry.tie)].layer);

    placed.inputs = entry.inputs.value_or(std::vector<std::string>{i == 0 ? model_input : layers_[i - 1].name});
    if (dynamic_cast<Skip*>(placed.layer) != nullptr && placed.inputs.size() == 1)
      placed.inputs.emplace_back(model_input);
  }
}

void LayerGraph::name_layers(bool numbered) {
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const LayerEntry& entry = layers_[i].entry;
    if (entry.name && !positions_.emplace(*entry.name, i).second) {
      entry.options.fail("name", "an earlier layer has this name; to run that one again, use the type \"shared\"");
    }
  }
  std::map<std::string, int> uses;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    Placed& placed = layers_[i];
    placed.name = placed.entry.name.value_or("");
    const std::string stem = numbered ? std::to_string(i) : placed.entry.options.type();
    while (placed.name.empty()) {
      const int use = ++uses[stem];
      const std::string name = use == 1 ? stem : message(stem, '_', use);
      if (positions_.emplace(name, i).second) placed.name = name;
    }
  }
}

std::optional<std::size_t> LayerGraph::find(const std::string& name, std::size_t end) const {
  const auto found = positions_.find(name);
  return found != positions_.end() && found->second < end ? std::optional(found->second) : std::nullopt;
}

std::size_t LayerGraph::require_earlier(std::size_t user, const char* option, const std::string& name) const {
  if (const std::optional<std::size_t> found = find(name, user)) return *found;
  std::vector<std::string> earlier = names();
  earlier.resize(user);
  layers_[user].entry.options.fail(option, message("no earlier layer is named ", in_quotes(name),
                                                   earlier.empty() ? "" : "; " + suggestion(name, earlier)));
}

std::vector<std::string> LayerGraph::names() const {
  std::vector<std::string> result;
  result.reserve(layers_.size());
  for (const Placed& placed : layers_) result.push_back(placed.name);
  return result;
}

const Options& LayerGraph::options_of(const std::string& name) const {
  return layers_[layers_[positions_.at(name)].origin].entry.options;
}

Layer& LayerGraph::layer_of(const std::string& name) const { return *layers_[positions_.at(name)].layer; }

LayerGraph* LayerGraph::inner_graph(const Placed& placed) {
  auto* group = dynamic_cast<LayerGroup*>(placed.layer);
  return group != nullptr && !placed.entry.shared ? &group->inner() : nullptr;
}

bool LayerGraph::leaves_width_open(const Placed& placed) {
  return !placed.entry.shared && !placed.entry.options.given("size") && dynamic_cast<Dense*>(placed.layer) == nullptr &&
         dynamic_cast<LayerGroup*>(placed.layer) == nullptr && dynamic_cast<Concatenate*>(placed.layer) == nullptr &&
         dynamic_cast<Decoder*>(placed.layer) == nullptr;
}

std::vector<bool> LayerGraph::leading_to(const std::vector<std::string>& outputs, bool (*pass)(const Placed&)) const {
  std::vector<bool> leads(layers_.size());
  for (const std::string& output : outputs) leads[positions_.at(output)] = true;
  for (std::size_t i = layers_.size(); i-- > 0;) {
    if (!leads[i] || !pass(layers_[i])) continue;
    for (const std::string& input : layers_[i].inputs) {
      if (const std::optional<std::size_t> found = find(input, i)) leads[*found] = true;
    }
  }
  return leads;
}

void LayerGraph::check(std::vector<std::string> inputs, const std::vector<std::string>& outputs, bool sized) const {
  if (inputs.size() == 1 && inputs[0] != model_input) inputs.emplace_back(model_input);
  std::vector<std::string> known = inputs;
  for (std::size_t i = 0; i < layers_.size() && !inputs.empty(); known.push_back(layers_[i++].name)) {
    for (const std::string& input : layers_[i].inputs) {
      if (!find(input, i) && std::ranges::count(inputs, input) == 0)
        refuse_input(layers_[i].entry.options, input, known);
    }
  }

  const std::vector<bool> used = leading_to(outputs, [](const Placed&) { return true; });
  const std::vector<bool> last = leading_to(sized ? outputs : std::vector<std::string>(), leaves_width_open);
  for (std::size_t i = layers_.size(); i-- > 0;) {
    const Placed& placed = layers_[i];
    const Options& options = placed.entry.options;
    // Any other name may be that of an input of a plugin's data, which is not loaded yet.
    for (const std::string& input : placed.inputs) {
      if (!inputs.empty() || find(input, i)) continue;
      const std::string meant = nearest_name(input, names());
      if (positions_.contains(input) || (!meant.empty() && input != model_input && !used[positions_.at(meant)])) {
        require_earlier(i, "inputs", input);
      }
    }
    if (!used[i]) {
      options.fail({}, message("nothing uses the output of ", in_quotes(placed.name),
                               "; name it in a later layer's \"inputs\" or a loss's \"output\", or remove it"));
    }
    if (dynamic_cast<Dense*>(placed.layer) != nullptr && !placed.entry.shared && !placed.entry.tie &&
        !options.given("size") && !last[i]) {
      options.fail("size", "is required; only a last dense layer gets it from the data");
    }
    if (const LayerGraph* inner = inner_graph(placed))
      inner->check(group_inputs(placed.inputs.size()), {inner->layers_.back().name}, last[i]);
  }
}

void LayerGraph::set_output_size(const std::string& output, std::int64_t size) {
  const std::vector<bool> last = leading_to({output}, leaves_width_open);
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    if (!last[i]) continue;
    const Placed& placed = layers_[layers_[i].origin];
    if (auto* group = dynamic_cast<LayerGroup*>(placed.layer)) group->set_output_size(size);
    auto* dense = dynamic_cast<Dense*>(placed.layer);
    if (dense == nullptr || placed.entry.options.given("size")) continue;
    dense->set_size(size);
    placed.entry.options.fill("size", size);
  }
}

std::vector<Options> LayerGraph::from_columns_to(const std::string& output) const {
  const std::vector<bool> last = leading_to({output}, leaves_width_open);
  std::vector<bool> takes_columns;
  std::vector<Options> found;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const std::optional<std::size_t> source = find(layers_[i].inputs[0], i);
    takes_columns.push_back(!source || (takes_columns[*source] && keeps_columns(layers_[*source].layer)));
    if (!takes_columns[i] || !last[i]) continue;
    const Placed& placed = layers_[layers_[i].origin];
    found.push_back(placed.entry.options);
    const LayerGraph* inner = inner_graph(placed);
    // The layers of an each_column see one column at a time.
    if (inner == nullptr || qualified_type(placed.entry.options) == "each_column") continue;
    std::ranges::copy(inner->from_columns_to(inner->layers_.back().name), std::back_inserter(found));
  }
  return found;
}

void LayerGraph::run_layer(Placed& placed, const std::vector<NeuralVariable>& inputs, Provenance& provenance) {
  if (const auto found = provenance.labels.find(inputs[0].train()); found != provenance.labels.end()) {
    placed.labels = found->second;
  }
  if (auto* layer = dynamic_cast<LabelLayer*>(placed.layer); layer != nullptr && placed.labels != nullptr) {
    const Field* own = layers_[placed.origin].labels;
    if (own != nullptr && own->labels != placed.labels->labels) {
      placed.entry.options.fail({}, message(in_quotes(own->name), " and ", in_quotes(placed.labels->name),
                                            " have different labels, so they cannot share this layer"));
    }
    set_classes(*layer, layers_[placed.origin].entry.options, *placed.labels);
  }
  if (auto* group = dynamic_cast<LayerGroup*>(placed.layer)) group->share(provenance);

  on_behalf_of(placed.entry.options, [&] { placed.output = (*placed.layer)(inputs); });

  const Expr& output = placed.output.train();
  if (placed.labels != nullptr && is_integer(output.dtype())) provenance.labels.emplace(output, placed.labels);
  const bool takes_summary = std::ranges::any_of(
      inputs, [&](const NeuralVariable& input) { return provenance.summaries.contains(input.train()); });
  if (is_sequence(placed.output)) {
    placed.spreads_summary = takes_summary;
  } else if (takes_summary || std::ranges::any_of(inputs, is_sequence)) {
    provenance.summaries.insert(output);
  }
}

LayerGraph::Values LayerGraph::run(const Values& inputs, Provenance& provenance) {
  Values values = inputs;
  if (inputs.size() == 1) values.emplace(model_input, inputs.begin()->second);
  std::set<std::string> used;
  for (Placed& placed : layers_) {
    const Options& options = placed.entry.options;
    std::vector<NeuralVariable> arguments;
    for (const std::string& name : placed.inputs) {
      if (!values.contains(name)) refuse_input(options, name, keys_of(values));
      arguments.push_back(values.at(name));
      used.insert(name == model_input && inputs.size() == 1 ? inputs.begin()->first : name);
    }
    if (values.contains(placed.name)) {
      options.fail("name", message("an input is named ", in_quotes(placed.name), "; give this layer another name"));
    }
    run_layer(placed, arguments, provenance);
    values.emplace(placed.name, placed.output);
  }
  for (const auto& [name, value] : inputs) {
    if (used.contains(name)) continue;
    layers_[0].entry.options.fail({}, message("no layer takes the input ", in_quotes(name), "; name it in \"inputs\""));
  }
  return values;
}

const Options* LayerGraph::not_causal() const {
  for (const Placed& placed : layers_) {
    if (placed.spreads_summary) return &placed.entry.options;
    if (placed.layer->causal()) continue;
    const LayerGraph* inner = inner_graph(placed);
    const Options* within = inner != nullptr ? inner->not_causal() : nullptr;
    return within != nullptr ? within : &placed.entry.options;
  }
  return nullptr;
}

const Options& LayerGraph::options_of_maker(const std::string& label) const {
  for (const Placed& placed : layers_) {
    const std::string name = placed.layer->name();
    if (label != name && !label.starts_with(name + '.')) continue;
    const LayerGraph* inner = inner_graph(placed);
    return inner != nullptr && label != name ? inner->options_of_maker(label) : placed.entry.options;
  }
  return layers_.back().entry.options;
}

void LayerGraph::require_used_initializers() const {
  for (const Placed& placed : layers_) {
    placed.entry.initializers.require_used();
    if (const LayerGraph* inner = inner_graph(placed)) inner->require_used_initializers();
  }
}

void LayerGraph::preload(const std::string& folder) const {
  for (const Placed& placed : layers_) {
    const LayerEntry& entry = placed.entry;
    const auto path = [&](const std::string& file) { return (std::filesystem::path(folder) / file).string(); };
    try {
      if (entry.init) load_layer(*placed.layer, path(*entry.init), entry.init_layer);
      if (entry.vectors) {
        if (placed.labels == nullptr) fail("the layer's input has no vocabulary");
        load_vectors(placed.layer->parameters()[0].variable, placed.labels->labels, path(*entry.vectors));
      }
    } catch (const Error& error) {
      entry.options.fail(entry.init ? "init" : "vectors", error.what());
    }
    if (const LayerGraph* inner = inner_graph(placed)) inner->preload(folder);
  }
}

std::vector<Tie> LayerGraph::ties() const {
  std::vector<Tie> result;
  for (const Placed& placed : layers_) {
    if (placed.entry.tie) {
      const Layer& owner = *layers_[positions_.at(*placed.entry.tie)].layer;
      result.push_back({placed.layer->name() + ".weight", owner.parameters()[0].variable});
    }
    if (const LayerGraph* inner = inner_graph(placed)) std::ranges::copy(inner->ties(), std::back_inserter(result));
  }
  return result;
}

std::vector<LayerSummary> LayerGraph::summaries() const {
  std::vector<LayerSummary> result;
  for (const Placed& placed : layers_) {
    LayerSummary& summary = result.emplace_back(
        LayerSummary{placed.name, placed.entry.options.type(), to_string(placed.output.train().shape())});
    if (placed.entry.shared) continue;
    if (const LayerGraph* inner = inner_graph(placed)) {
      for (LayerSummary& part : inner->summaries()) {
        part.name = message(placed.name, '.', part.name);
        result.push_back(std::move(part));
      }
      continue;
    }
    for (const Parameter& parameter : placed.layer->parameters()) {
      (parameter.trainable ? summary.trainable : summary.not_trainable) += parameter.variable.value().size();
    }
  }
  return result;
}

LayerGroup::LayerGroup(const Options& options, const Registry& registry, bool numbered)
    : Layer(options),
      inner_(options.typed_list("layers", "As in \"model\". The last gives the output.", layer_family(registry), true),
             registry, numbered, [this](const std::string& name, std::unique_ptr<Layer> part) -> Layer& {
               return add(name, std::move(part));
             }) {}

NeuralVariable LayerGroup::combine(const std::vector<NeuralVariable>& inputs) {
  LayerGraph::Values named;
  const std::vector<std::string> names = group_inputs(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) named.emplace(names[i], inputs[i]);
  Provenance own;
  Provenance* const shared = std::exchange(shared_, nullptr);
  return inner_.run(named, shared != nullptr ? *shared : own).at(inner_.names().back());
}

}  // namespace gyre
