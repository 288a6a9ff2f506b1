#include "layers/network/layer_graph.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/neural/layer_values.hpp"
#include "core/options/plugin_types.hpp"
#include "gyre/layers/dense.hpp"
#include "gyre/layers/embedding.hpp"
#include "layers/common.hpp"
#include "layers/network/file_layer.hpp"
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

std::vector<LayerEntry> entries_of(const std::vector<Options>& list, const Registry& registry) {
  std::vector<LayerEntry> entries;
  for (const Options& options : list) entries.emplace_back(options, options.type(), registry);
  return entries;
}

/// Shows a shared layer's values under the name of the entry that ran it.
void rename_values(std::span<LayerValues::Named> values, const std::string& layer, const std::string& entry) {
  const std::size_t own = layer.rfind('.') + 1;
  for (LayerValues::Named& value : values) {
    if (value.name.starts_with(layer)) value.name.replace(own, layer.size() - own, entry);
  }
}

std::vector<const Field*> labels_of(const std::vector<NeuralVariable>& inputs, const Provenance& provenance) {
  std::vector<const Field*> fields;
  for (const NeuralVariable& input : inputs) {
    const auto found = provenance.labels.find(input.train());
    fields.push_back(found == provenance.labels.end() ? nullptr : found->second);
  }
  return fields;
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
                       const Initializers& initializers)
    : LayerGraph(entries_of(list, registry), numbered, adopt, initializers) {}

LayerGraph::LayerGraph(std::vector<LayerEntry> entries, bool numbered, const Adopt& adopt,
                       const Initializers& initializers) {
  for (LayerEntry& entry : entries) layers_.push_back({.entry = std::move(entry)});
  name_layers(numbered);
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    Wired& wired = layers_[i];
    LayerEntry& entry = wired.entry;
    if (entry.shared) {
      wired.origin = layers_[require_earlier(i, "layer", *entry.shared)].origin;
      wired.layer = layers_[wired.origin].layer;
    } else {
      entry.made->set_initializers(entry.initializers.over(initializers));
      wired.origin = i;
      wired.layer = &adopt(wired.name, std::move(entry.made));
    }
    wired.traits = LayerTraits(*wired.layer);
    if (entry.tie) wired.traits.dense->tie_to(*layers_[require_earlier(i, "tie", *entry.tie)].layer);

    wired.inputs = entry.inputs.value_or(std::vector<std::string>{i == 0 ? model_input : layers_[i - 1].name});
    if (wired.traits.adds_model_input && wired.inputs.size() == 1) wired.inputs.emplace_back(model_input);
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
    Wired& wired = layers_[i];
    wired.name = wired.entry.name.value_or("");
    const std::string stem = numbered ? std::to_string(i) : wired.entry.options.type();
    while (wired.name.empty()) {
      const int use = ++uses[stem];
      const std::string name = use == 1 ? stem : message(stem, '_', use);
      if (positions_.emplace(name, i).second) wired.name = name;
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
  for (const Wired& wired : layers_) result.push_back(wired.name);
  return result;
}

const Options& LayerGraph::options_of(const std::string& name) const {
  return layers_[layers_[positions_.at(name)].origin].entry.options;
}

const LayerTraits& LayerGraph::traits_of(const std::string& name) const { return layers_[positions_.at(name)].traits; }

LayerGraph* LayerGraph::inner_graph(const Wired& wired) {
  auto* group = wired.traits.group;
  return group != nullptr && !wired.entry.shared ? &group->inner() : nullptr;
}

bool LayerGraph::leaves_width_open(const Wired& wired) {
  return !wired.entry.shared && !wired.entry.options.given("size") && !wired.traits.decides_width;
}

std::vector<bool> LayerGraph::leading_to(const std::vector<std::string>& outputs, bool (*pass)(const Wired&)) const {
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

  const std::vector<bool> used = leading_to(outputs, [](const Wired&) { return true; });
  const std::vector<bool> last = leading_to(sized ? outputs : std::vector<std::string>(), leaves_width_open);
  for (std::size_t i = layers_.size(); i-- > 0;) {
    const Wired& wired = layers_[i];
    const Options& options = wired.entry.options;
    // Any other name may be that of an input of a plugin's data, which is not loaded yet.
    for (const std::string& input : wired.inputs) {
      if (!inputs.empty() || find(input, i)) continue;
      const std::string meant = nearest_name(input, names());
      if (positions_.contains(input) || (!meant.empty() && input != model_input && !used[positions_.at(meant)])) {
        require_earlier(i, "inputs", input);
      }
    }
    if (!used[i]) {
      options.fail({}, message("nothing uses the output of ", in_quotes(wired.name),
                               "; name it in a later layer's \"inputs\" or a loss's \"output\", or remove it"));
    }
    if (wired.traits.dense != nullptr && !wired.entry.shared && !wired.entry.tie && !options.given("size") &&
        !last[i]) {
      options.fail("size", "is required; only a last dense layer gets it from the data");
    }
    if (const LayerGraph* inner = inner_graph(wired))
      inner->check(group_inputs(wired.inputs.size()), {inner->layers_.back().name}, last[i]);
  }
}

void LayerGraph::set_output_size(const std::string& output, std::int64_t size) {
  const std::vector<bool> last = leading_to({output}, leaves_width_open);
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    if (!last[i]) continue;
    const Wired& wired = layers_[layers_[i].origin];
    if (auto* group = wired.traits.group) group->set_output_size(size);
    auto* dense = wired.traits.dense;
    if (dense == nullptr || wired.entry.options.given("size")) continue;
    dense->set_size(size);
    wired.entry.options.fill("size", size);
  }
}

std::vector<Options> LayerGraph::from_columns_to(const std::string& output) const {
  const std::vector<bool> last = leading_to({output}, leaves_width_open);
  std::vector<bool> takes_columns;
  std::vector<Options> found;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const std::optional<std::size_t> source = find(layers_[i].inputs[0], i);
    takes_columns.push_back(!source || (takes_columns[*source] && layers_[*source].traits.keeps_columns));
    if (!takes_columns[i] || !last[i]) continue;
    const Wired& wired = layers_[layers_[i].origin];
    found.push_back(wired.entry.options);
    const LayerGraph* inner = inner_graph(wired);
    // The layers of an each_column see one column at a time.
    if (inner == nullptr || qualified_type(wired.entry.options) == "each_column") continue;
    std::ranges::copy(inner->from_columns_to(inner->layers_.back().name), std::back_inserter(found));
  }
  return found;
}

void LayerGraph::run_layer(Wired& wired, const std::vector<NeuralVariable>& inputs, Provenance& provenance) {
  if (const auto found = provenance.labels.find(inputs[0].train()); found != provenance.labels.end()) {
    wired.labels = found->second;
  }
  if (auto* layer = wired.traits.labels; layer != nullptr && wired.labels != nullptr) {
    const Field* own = layers_[wired.origin].labels;
    if (own != nullptr && own->labels != wired.labels->labels) {
      wired.entry.options.fail({}, message(in_quotes(own->name), " and ", in_quotes(wired.labels->name),
                                           " have different labels, so they cannot share this layer"));
    }
    set_classes(*layer, layers_[wired.origin].entry.options, *wired.labels);
  }
  if (auto* group = wired.traits.group) group->share(provenance);
  if (auto* file = wired.traits.file) file->set_labels(labels_of(inputs, provenance));

  std::vector<LayerValues::Named>& named = LayerValues::of(inputs[0].graph()).named;
  const std::size_t earlier = named.size();
  on_behalf_of(wired.entry.options, [&] { wired.output = (*wired.layer)(inputs); });
  if (wired.entry.shared) rename_values(std::span(named).subspan(earlier), wired.layer->name(), wired.name);

  const Expr& output = wired.output.train();
  if (wired.labels != nullptr && is_integer(output.dtype())) provenance.labels.emplace(output, wired.labels);
  const bool takes_summary = std::ranges::any_of(
      inputs, [&](const NeuralVariable& input) { return provenance.summaries.contains(input.train()); });
  if (is_sequence(wired.output)) {
    wired.spreads_summary = takes_summary;
  } else if (takes_summary || std::ranges::any_of(inputs, is_sequence)) {
    provenance.summaries.insert(output);
  }
}

LayerGraph::Values LayerGraph::run(const Values& inputs, Provenance& provenance) {
  Values values = inputs;
  if (inputs.size() == 1) values.emplace(model_input, inputs.begin()->second);
  std::set<std::string> used;
  for (Wired& wired : layers_) {
    const Options& options = wired.entry.options;
    std::vector<NeuralVariable> arguments;
    for (const std::string& name : wired.inputs) {
      if (!values.contains(name)) refuse_input(options, name, keys_of(values));
      arguments.push_back(values.at(name));
      used.insert(name == model_input && inputs.size() == 1 ? inputs.begin()->first : name);
    }
    if (values.contains(wired.name)) {
      options.fail("name", message("an input is named ", in_quotes(wired.name), "; give this layer another name"));
    }
    run_layer(wired, arguments, provenance);
    values.emplace(wired.name, wired.output);
  }
  for (const auto& [name, value] : inputs) {
    if (used.contains(name)) continue;
    layers_[0].entry.options.fail({}, message("no layer takes the input ", in_quotes(name), "; name it in \"inputs\""));
  }
  return values;
}

const Options* LayerGraph::not_causal() const {
  for (const Wired& wired : layers_) {
    if (wired.spreads_summary) return &wired.entry.options;
    if (wired.layer->causal()) continue;
    const LayerGraph* inner = inner_graph(wired);
    const Options* within = inner != nullptr ? inner->not_causal() : nullptr;
    return within != nullptr ? within : &wired.entry.options;
  }
  return nullptr;
}

const Options& LayerGraph::options_of_maker(const std::string& label) const {
  for (const Wired& wired : layers_) {
    const std::string name = wired.layer->name();
    if (label != name && !label.starts_with(name + '.')) continue;
    const LayerGraph* inner = inner_graph(wired);
    return inner != nullptr && label != name ? inner->options_of_maker(label) : wired.entry.options;
  }
  return layers_.back().entry.options;
}

void LayerGraph::require_used_initializers() const {
  for (const Wired& wired : layers_) {
    wired.entry.initializers.require_used();
    if (const LayerGraph* inner = inner_graph(wired)) inner->require_used_initializers();
  }
}

void LayerGraph::open_files(const std::string& folder) const {
  for (const Wired& wired : layers_) {
    if (wired.traits.file != nullptr && !wired.entry.shared) wired.traits.file->open(folder);
    if (const LayerGraph* inner = inner_graph(wired)) inner->open_files(folder);
  }
}

void LayerGraph::preload(const std::string& folder) const {
  for (const Wired& wired : layers_) {
    const LayerEntry& entry = wired.entry;
    const auto path = [&](const std::string& file) { return (std::filesystem::path(folder) / file).string(); };
    try {
      if (entry.init) load_layer(*wired.layer, path(*entry.init), entry.init_layer);
      if (entry.vectors) {
        if (wired.labels == nullptr) fail("the layer's input has no vocabulary");
        load_vectors(wired.layer->parameters()[0].variable, wired.labels->labels, path(*entry.vectors));
      }
    } catch (const Error& error) {
      entry.options.fail(entry.init ? "init" : "vectors", error.what());
    }
    if (const LayerGraph* inner = inner_graph(wired)) inner->preload(folder);
  }
}

std::vector<Tie> LayerGraph::ties() const {
  std::vector<Tie> result;
  for (const Wired& wired : layers_) {
    if (wired.entry.tie) {
      const Layer& owner = *layers_[positions_.at(*wired.entry.tie)].layer;
      result.push_back({wired.layer->name() + ".weight", owner.parameters()[0].variable});
    }
    if (const LayerGraph* inner = inner_graph(wired)) std::ranges::copy(inner->ties(), std::back_inserter(result));
  }
  return result;
}

std::vector<LayerSummary> LayerGraph::summaries() const {
  std::vector<LayerSummary> result;
  for (const Wired& wired : layers_) {
    LayerSummary& summary = result.emplace_back(
        LayerSummary{wired.name, wired.entry.options.type(), to_string(wired.output.train().shape())});
    if (wired.entry.shared) continue;
    if (const LayerGraph* inner = inner_graph(wired)) {
      for (LayerSummary& part : inner->summaries()) {
        part.name = message(wired.name, '.', part.name);
        result.push_back(std::move(part));
      }
      continue;
    }
    for (const Parameter& parameter : wired.layer->parameters()) {
      (parameter.trainable ? summary.trainable : summary.not_trainable) += parameter.variable.value().size();
    }
  }
  return result;
}

std::vector<std::string> group_inputs(std::size_t count) {
  std::vector<std::string> names{model_input};
  while (names.size() < count) names.push_back(message(model_input, '_', names.size() + 1));
  return names;
}

LayerGroup::LayerGroup(const Options& options, const Registry& registry, bool numbered)
    : LayerGroup(options,
                 entries_of(options.typed_list("layers", "As in \"model\". The last gives the output.",
                                               layer_family(registry), true),
                            registry),
                 numbered) {}

LayerGroup::LayerGroup(const Options& options, std::vector<LayerEntry> entries, bool numbered)
    : Layer(options),
      inner_(std::move(entries), numbered, [this](const std::string& name, std::unique_ptr<Layer> part) -> Layer& {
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
