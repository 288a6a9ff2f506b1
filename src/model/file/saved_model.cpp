#include "model/file/saved_model.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/files.hpp"
#include "io/safetensors.hpp"
#include "model/file/consistency.hpp"
#include "model/file/decoder_roles.hpp"
#include "model/file/float64_model.hpp"
#include "model/file/graph_json.hpp"
#include "model/file/int8_weights.hpp"

namespace gyre {
namespace {

TensorFile to_file(const SavedModel& model) {
  std::vector<Expr> results;
  const auto result = [&](const Expr& x) {
    results.push_back(x);
    return results.size() - 1;
  };
  Json roles = {{"causal", model.causal},
                {"outputs", Json::array()},
                {"measures", Json::object()},
                {"state", Json::array()},
                {"aliases", Json::object()}};
  if (model.causal && !model.says_causal) roles["says_causal"] = false;
  if (!model.non_causal_layer.empty()) roles["non_causal_layer"] = model.non_causal_layer;
  for (const SavedModel::Output& output : model.outputs) {
    Json json = {{"name", output.name},
                 {"value", result(output.value)},
                 {"per_step", output.per_step},
                 {"target", output.target}};
    if (output.lengths.defined()) json["lengths"] = result(output.lengths);
    if (!output.decoding.empty()) json["decoding"] = output.decoding;
    roles["outputs"].push_back(std::move(json));
  }
  for (const SavedModel::Measure& measure : model.measures) roles["measures"][measure.name] = result(measure.value);
  for (const Update& update : model.state) {
    roles["state"].push_back({{"variable", result(update.variable.stored())}, {"next", result(update.value)}});
  }
  for (const auto& [alias, name] : model.aliases) roles["aliases"][alias] = name;
  if (model.decoder) roles["decoder"] = decoder_to_json(*model.decoder, result);

  TensorFile file;
  for (const Variable& weight : model.weights) file.tensors[weight.name()] = weight.value();
  file.metadata = {{"format", "pt"},
                   {model_version_key, std::to_string(format_version)},
                   {"config", model.config.dump()},
                   {"signature", model.signature.to_json().dump()},
                   {"roles", roles.dump()},
                   {"graph", graph_to_json(results).dump()}};
  mark_int8_weights(results, file);
  if (!model.shown.empty()) file.metadata["shown"] = model.shown;
  if (!model.named_call.empty()) file.metadata["named_call"] = model.named_call;
  return file;
}

void check_output(const SavedModel::Output& output, SavedModel& model) {
  const Dim batch = model.graph->size("batch");
  const int batch_axis = output.per_step ? 1 : 0;
  if (type_of(output.value).array || output.value.rank() <= batch_axis || output.value.shape(batch_axis) != batch) {
    fail("the output ", in_quotes(output.name), " is ", output.value, ", without the batch as axis ", batch_axis);
  }
  if (output.lengths.defined() && (!is_integer(output.lengths.dtype()) || output.lengths.shape() != Shape{batch})) {
    fail("the lengths of ", in_quotes(output.name), " are ", output.lengths);
  }
  if (!output.decoding.empty() && output.decoding != "ctc" && output.decoding != "decoder")
    fail("the output ", in_quotes(output.name), " has the unknown decoding ", in_quotes(output.decoding));
  const Field* target = model.signature.find(output.target);
  if (output.decoding == "ctc" && (target == nullptr || !target->is_label() || !target->ragged || !output.per_step ||
                                   output.value.rank() != 3 || output.value.shape(2) != target->width())) {
    fail("the output ", in_quotes(output.name), " is ", output.value, ", which does not suit its transcripts");
  }
}

void read_roles(const Json& roles, const std::vector<Expr>& results, SavedModel& model) {
  const auto result = [&](const Json& index) {
    if (index.as_integer() < 0 || index.as_integer() >= std::ssize(results))
      fail("its graph has no result ", excerpt(index));
    return results[index.as_integer()];
  };
  model.causal = roles.at("causal").as_bool();
  if (const Json* says = roles.find("says_causal")) model.says_causal = says->as_bool();
  if (const Json* layer = roles.find("non_causal_layer")) model.non_causal_layer = layer->as_string();
  for (const Json& output : roles.at("outputs").items()) {
    const Json* lengths = output.find("lengths");
    model.outputs.push_back({output.at("name").as_string(), result(output.at("value")), output.at("per_step").as_bool(),
                             lengths == nullptr ? Expr() : result(*lengths), output.at("target").as_string()});
    if (const Json* decoding = output.find("decoding")) model.outputs.back().decoding = decoding->as_string();
    check_output(model.outputs.back(), model);
  }
  const bool only_by_name = !model.named_call.empty() && model.outputs.empty() && model.signature.inputs.empty() &&
                            !model.causal && model.signature.text_unit.empty() && roles.find("decoder") == nullptr;
  if (!only_by_name && (model.outputs.empty() || model.signature.inputs.empty())) fail("it has no input or no output");
  if (const Json* decoder = roles.find("decoder")) model.decoder = decoder_from_json(*decoder, result, model);
  const Json& measures = roles.at("measures");
  for (std::size_t i = 0; i < measures.keys().size(); ++i)
    model.measures.push_back({measures.keys()[i], result(measures.items()[i])});
  for (const Json& state : roles.at("state").items()) {
    const Expr stored = result(state.at("variable"));
    const Expr next = result(state.at("next"));
    if (!made_by(stored, op::variable) || type_of(stored) != type_of(next))
      fail("its state ", stored, " cannot become ", next);
    model.state.push_back({stored.node()->attributes.variable, next});
  }
  const Json& aliases = roles.at("aliases");
  for (std::size_t i = 0; i < aliases.keys().size(); ++i)
    model.aliases[aliases.keys()[i]] = aliases.items()[i].as_string();
}

SavedModel from_file(const TensorFile& file) {
  SavedModel model{.graph = std::make_shared<Graph>(),
                   .config = file.json_at("config"),
                   .signature = Signature::from_json(file.json_at("signature"))};
  if (file.metadata.contains("shown")) model.shown = file.metadata.at("shown");
  if (file.metadata.contains("named_call")) model.named_call = file.metadata.at("named_call");
  Graph& graph = *model.graph;
  model.inputs = make_placeholders(graph, model.signature);
  for (const auto& [name, value] : file.tensors) model.weights.push_back(graph.variable(name, value));

  std::vector<Variable> carried;
  const auto find_leaf = [&](const Op& op, const std::string& name, const Type& type) {
    if (&op == &op::input && name.starts_with(DecoderGraph::input_prefix) && model.signature.find(name) == nullptr) {
      return graph.input(name, type.dtype, {type.shape.begin(), type.shape.end()});
    }
    if (&op == &op::input) {
      const auto found = std::ranges::find(model.inputs, name, &Placeholder::name);
      if (found == model.inputs.end()) fail("its graph has the input ", in_quotes(name), ", which its signature lacks");
      return found->value;
    }
    if (const std::optional<Variable> known = graph.find_variable(name)) return known->stored();
    return carried.emplace_back(graph.carried_state(name, type.dtype, type.shape)).stored();
  };
  read_roles(file.json_at("roles"), graph_from_json(file.json_at("graph"), graph, find_leaf), model);

  for (const Variable& variable : carried) {
    if (std::ranges::none_of(model.state, [&](const Update& update) { return update.variable.is(variable); })) {
      fail("its graph reads ", in_quotes(variable.name()), ", which is neither a weight nor carried state");
    }
  }
  if (carried.size() != model.state.size()) fail("it lists a weight, or one variable twice, as carried state");
  for (const auto& [alias, name] : model.aliases) {
    if (!file.tensors.contains(name)) fail(in_quotes(alias), " is tied to ", in_quotes(name), ", which is no weight");
  }
  check_consistency(model);
  complete_stream_state(model, /*has_weights=*/true);
  return model;
}

SavedModel model_in(const TensorFile& file, const std::string& source) {
  if (file.metadata.contains(checkpoint_version_key)) {
    fail<InputError>(source, ": is a checkpoint, which only train --resume reads; give its folder or the ",
                     "model.safetensors beside it");
  }
  if (!file.metadata.contains(model_version_key)) {
    fail<InputError>(source,
                     ": holds weights but no model; give a run folder or its model.safetensors, or import the weights "
                     "with train.init");
  }
  try {
    if (!file.verified) fail("it has no checksum, so it is damaged or was edited");
    return from_file(file);
  } catch (const Error& error) {
    fail<InputError>(source, ": the model cannot be loaded: ", error.what());
  }
}

SavedModel with_signature(SavedModel model, const std::string& source) {
  if (model.outputs.empty()) fail<InputError>(source, ": ", why_only_by_name());
  return model;
}

/// What is saved, checked by loading it again.
TensorFile checked_file(const std::string& path, const SavedModel& model) {
  TensorFile file = to_file(model);
  try {
    from_file(file);
  } catch (const Error& error) {
    fail(path, ": the model cannot be saved, as it could not be loaded again: ", error.what());
  }
  return file;
}

constexpr std::array keys_of_a_form{"signature", "roles", "graph", "shown"};

/// Puts the float64 form in the place of the other. Returns whether there is one.
bool choose_float64_form(TensorFile& file) {
  if (!file.verified || !file.metadata.contains("float64_graph")) return false;
  for (const char* key : keys_of_a_form) file.metadata[key] = file.metadata[message("float64_", key)];
  return true;
}

}  // namespace

std::string why_only_by_name() {
  return "the model was imported with inputs that are not [steps, batch, ...], so only run takes it; import it again "
         "with --shape to fix its other axes, or with --state";
}

std::string why_not_causal(const SavedModel& model) {
  if (model.outputs.empty()) return why_only_by_name();
  return message("the model cannot run step by step, since ",
                 model.non_causal_layer.empty() ? "a layer of it" : model.non_causal_layer,
                 " needs the whole sequence");
}

void save_model(const std::string& path, const SavedModel& model) {
  write_safetensors(path, checked_file(path, model));
}

TensorFile model_contents(const std::string& path, const SavedModel& model, const SavedModel* float32_form) {
  TensorFile file = checked_file(path, model);
  if (float32_form == nullptr) return file;
  const TensorFile narrow = checked_file(path, *float32_form);
  for (const char* key : keys_of_a_form) {
    if (!file.metadata.contains(key)) continue;
    file.metadata[message("float64_", key)] = file.metadata.at(key);
    file.metadata[key] = narrow.metadata.at(key);
  }
  return file;
}

void save_model(const std::string& path, const SavedModel& float32_form, const SavedModel& float64_form) {
  write_safetensors(path, model_contents(path, float64_form, &float32_form));
}

std::string model_file_at(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::is_directory(path, unreadable) ? (std::filesystem::path(path) / "model.safetensors").string()
                                                         : path;
}

SavedModel parse_model(std::string_view bytes, const std::string& source) {
  return model_in(parse_safetensors(bytes, source), source);
}

SavedModel load_model(const std::string& path) { return with_signature(load_any_model(path), model_file_at(path)); }

SavedModel load_any_model(const std::string& path) {
  const std::string file = model_file_at(path);
  return model_in(read_safetensors(file), file);
}

SavedModel load_float64_model(const std::string& path) {
  const std::string source = model_file_at(path);
  return with_signature(float64_model_in(read_safetensors(source), source), source);
}

SavedModel float64_model_in(TensorFile file, const std::string& source) {
  choose_float64_form(file);
  return model_in(file, source);
}

std::string float64_model_bytes(const std::string& path) {
  const std::string source = model_file_at(path);
  TensorFile file = read_safetensors(source);
  return choose_float64_form(file) ? safetensors_bytes(source, file) : std::string();
}

}  // namespace gyre
