#include "exchange/onnx.hpp"

#include <algorithm>
#include <filesystem>

#include "compile/passes.hpp"
#include "core/messages/message.hpp"
#include "exchange/companion_file.hpp"
#include "exchange/onnx/interface.hpp"
#include "exchange/onnx/translate.hpp"
#include "exchange/weights.hpp"
#include "io/files.hpp"

namespace gyre {
namespace {

std::map<std::string, std::string> metadata_of(const SavedModel& model) {
  std::map<std::string, std::string> metadata{{"signature", model.signature.to_json().dump()}};
  if (const Json* data = model.config.find("data")) {
    Json options = *data;
    for (const char* files : {"train", "valid", "test"}) options.erase(files);
    metadata["data"] = options.dump();
  }
  for (const Field& field : model.signature.inputs) {
    if (!field.is_label()) continue;
    metadata[field.name == "input" ? "vocabulary" : field.name + ".vocabulary"] = Json(field.labels).dump();
  }
  for (const SavedModel::Output& output : model.outputs) {
    const Field* target = model.signature.find(output.target);
    if (target == nullptr || !target->is_label()) continue;
    metadata[output.name == "output" ? "labels" : output.name + ".labels"] = Json(target->labels).dump();
  }
  add_levels(model, metadata);
  return metadata;
}

/// Binds an input, and the named sizes that it is the first to have.
void declare_input(const Expr& input, OnnxBuilder& onnx, OnnxGraph& graph) {
  const std::string& name = input.node()->attributes.text;
  graph.inputs.push_back({name, type_of(input)});
  onnx.bind(input, name);
  for (const Expr& size : input.node()->sizes) {
    const auto axis = std::ranges::find(input.shape(), Dim::of(size));
    if (onnx.is_bound(size) || axis == input.shape().end()) continue;
    onnx.bind(size, onnx.add("Gather", {onnx.add("Shape", {name}), onnx.size(axis - input.shape().begin())}));
  }
}

std::string file_of(const SavedModel& model, const OnnxInterface& interface) {
  const Program program = simplify(extract_program(interface.program.inputs, interface.program.results, {}));

  OnnxFile file{.graph = {"model"}, .metadata = metadata_of(model)};
  OnnxBuilder onnx(file, interface.names, model.weights);
  for (const Expr& input : program.inputs) declare_input(input, onnx, file.graph);
  onnx.small_values.search(program.results, root_scope(program.graph));
  for (std::size_t i = 0; i < program.results.size(); ++i) {
    const bool is_prediction =
        std::ranges::count(model.outputs, interface.output_names[i], &SavedModel::Output::name) > 0;
    if (is_prediction) onnx.small_values.mark(program.results[i]);
  }
  translate_to_onnx(onnx, program.results, root_scope(program.graph));
  for (std::size_t i = 0; i < program.results.size(); ++i) {
    onnx.add_output(onnx(program.results[i]), interface.output_names[i], type_of(program.results[i]));
  }
  drop_unused(file);
  return onnx_bytes(file);
}

}  // namespace

std::string export_onnx(const SavedModel& model, const std::string& path, bool stream) {
  if (stream && model.decoder) fail<InputError>("--stream: a decoder is always exported as one step; leave it out");
  if (stream && !model.causal) {
    fail<InputError>("--stream: ", why_not_causal(model), "; leave --stream out to export it for whole sequences");
  }
  if (!model.decoder) {
    write_file(path, file_of(model, predictor_interface(model, stream)));
    return "wrote " + path;
  }
  if (path == "-") fail<InputError>("-o -: an encoder and its decoder's step are two files; name the first");
  std::filesystem::path step_path = path;
  step_path.replace_filename(step_path.stem().string() + "_step" + step_path.extension().string());
  check_companion_file(step_path.string(), onnx_producer_mark);
  const std::string encoder = file_of(model, encoder_interface(model));
  const std::string step = file_of(model, decoder_step_interface(model));
  write_file(path, encoder);
  write_file(step_path.string(), step);
  return message("wrote the encoder to ", path, ", and the decoder's step to ", step_path.string());
}

}  // namespace gyre
