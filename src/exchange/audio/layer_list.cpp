#include "exchange/audio/layer_list.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/details.hpp"
#include "core/signature/series_details.hpp"

namespace gyre {
namespace {

std::vector<Json> as_list(const Json& value) { return value.is_array() ? value.items() : std::vector<Json>{value}; }

}  // namespace

bool LayerList::Entry::has(const char* option, const Json& value) const {
  const Json* given = options.find(option);
  return given == nullptr || given->is_null() || *given == value;
}

LayerList::LayerList(const SavedModel& model, std::string format) : model_(model), format_(std::move(format)) {
  if (model.config.find("members") != nullptr) refuse("it is an ensemble, and the format holds one chain of layers");
  if (model.config.find("model") == nullptr) refuse("it was trained from C++, so its file does not list its layers");
  if (model.signature.inputs.size() != 1 || model.signature.targets.size() != 1 || model.outputs.size() != 1)
    refuse("it has several inputs or outputs");
  if (input().is_label() || !input().per_step() || input().shape.size() > 1)
    refuse("its input is not a row of numbers for each step");
  read_layers(model.config.at("model"));
  read_loss(as_list(model.config.at("loss")).at(0));
  if (const std::optional<std::int64_t> window = LengthDetails::read(model.signature).window) {
    warnings.push_back(
        message("the model learned from windows of ", *window, " steps, so reset its state before each window"));
  }
}

void LayerList::read_layers(const Json& list) {
  std::set<std::string> taken;
  for (const Json& options : as_list(list)) {
    if (const Json* name = options.find("name")) taken.insert(name->as_string());
  }
  std::string before = input().name;
  for (const Json& options : as_list(list)) {
    Entry layer{.type = qualified_type(options), .options = options};
    if (const Json* name = options.find("name")) {
      layer.name = name->as_string();
    } else {
      layer.name = layer.type;
      for (int count = 2; !taken.insert(layer.name).second; ++count) layer.name = message(layer.type, '_', count);
    }
    using Names = std::vector<std::string>;
    if (!layer.has("inputs", Names{before}) &&
        (layer.type != "skip" || !layer.has("inputs", Names{before, input().name})))
      refuse(layer, "the format has one chain of layers, and this takes other \"inputs\"");
    before = layer.name;
    if (layer.type == "dropout" || layer.type == "identity" || layer.type == "penalty") continue;
    if (skipped_channels > 0) refuse(layer, "it follows a skip, which the format has only at the end");
    if (layer.type != "skip") {
      layers.push_back(std::move(layer));
      continue;
    }
    skipped_channels = target().width();
    Sizes first(skipped_channels);
    std::ranges::generate(first, [next = 0]() mutable { return next++; });
    if (!layer.has("channels", first)) refuse(layer, "the format can add only the input's first channels");
    if (has_scalers())
      refuse(layer, "it adds scaled values, and the format adds raw ones; turn off the data's \"scale\"");
  }
}

void LayerList::read_loss(const Json& loss) {
  if (!TransformDetails::read(model_.signature).empty()) refuse(R"(the format has nothing for the data's "transform")");
  const std::string type = qualified_type(loss);
  const std::vector<std::string> plain{"mse", "mae", "huber", "error_to_signal"};
  if (type == "cross_entropy" || type == "binary_cross_entropy") {
    final_activation = type == "cross_entropy" ? "softmax" : "sigmoid";
    if (skipped_channels > 0) refuse("its probabilities follow a skip, which the format has only at the end");
  } else if (std::ranges::count(plain, type) == 0) {
    refuse(message("the format has nothing for the predictions of the loss ", in_quotes(type)));
  }
}

bool LayerList::has_scalers() const {
  return !input().offset.empty() || !input().scale.empty() || !target().offset.empty() || !target().scale.empty();
}

Tensor LayerList::weight(const Entry& layer, const std::string& name) const {
  std::string full = message(layer.name, '.', name);
  if (const auto alias = model_.aliases.find(full); alias != model_.aliases.end()) full = alias->second;
  const auto found = std::ranges::find(model_.weights, full, &Variable::name);
  if (found == model_.weights.end()) refuse(layer, message("it has no weight ", in_quotes(full)));
  return found->value();
}

Tensor LayerList::bias(const Entry& layer, const std::string& suffix) const {
  if (layer.has("bias", true)) return weight(layer, "bias" + suffix);
  return Tensor::zeros(float32, {weight(layer, "weight" + suffix).shape()[0]});
}

void LayerList::require_standard(const Entry& layer, const std::set<std::string>& handled) const {
  static const std::set<std::string> harmless{"type", "name", "inputs", "size", "layers", "bias", "tie", "per_channel",
                                              // These act only in training.
                                              "initializer", "bias_initializer", "recurrent_initializer", "forget_bias",
                                              "init", "init_layer", "frozen", "momentum", "dropout", "input_dropout",
                                              "recurrent_dropout"};
  const Json standard{{"bidirectional", false},
                      {"reverse", false},
                      {"initial_state", "zeros"},
                      {"zoneout", Sizes{0}},
                      {"peepholes", false},
                      {"layer_norm", false},
                      {"reset", "after"},
                      {"activation", "tanh"},
                      {"output", "sequence"},
                      {"stride", 1},
                      {"axis", -1}};
  for (const std::string& option : layer.options.keys()) {
    const Json& value = layer.options.at(option);
    if (value.is_null() || harmless.contains(option) || handled.contains(option)) continue;
    if (const Json* usual = standard.find(option); usual == nullptr || *usual != value)
      refuse(layer, message("the format has no ", in_quotes(option), ": ", excerpt(value)));
  }
}

void LayerList::refuse(const std::string& reason) const {
  fail<InputError>("the model cannot be exported to ", format_, ": ", reason, ". --format c takes more models");
}

void LayerList::refuse(const Entry& layer, const std::string& reason) const {
  fail<InputError>("the layer ", in_quotes(layer.name), " cannot be exported to ", format_, ": ", reason,
                   ". --format c takes more models");
}

}  // namespace gyre
