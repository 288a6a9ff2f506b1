#include "exchange/weights.hpp"

#include "io/safetensors.hpp"
#include "model/prediction_form.hpp"
#include "numpy/numpy.hpp"

namespace gyre {
namespace {

std::map<std::string, Tensor> state_dict(const SavedModel& model) {
  std::map<std::string, Tensor> tensors;
  for (const Variable& weight : model.weights) tensors[weight.name()] = weight.value();
  for (const auto& [alias, name] : model.aliases) tensors[alias] = tensors.at(name);
  return tensors;
}

}  // namespace

void add_levels(const SavedModel& model, std::map<std::string, std::string>& metadata) {
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const std::string& name = model.outputs[i].name;
    const std::vector<double> levels = PredictionForm(model.config, i).block_levels();
    if (!levels.empty()) metadata[name == "output" ? "quantiles" : name + ".quantiles"] = Json(levels).dump();
  }
}

void export_safetensors(const SavedModel& model, const std::string& path) {
  Json tied = Json::object();
  for (const auto& [alias, name] : model.aliases) tied[alias] = name;
  TensorFile file{state_dict(model),
                  {{"format", "pt"}, {"signature", model.signature.to_json().dump()}, {"tied", tied.dump()}}};
  add_levels(model, file.metadata);
  // Other tools keep the metadata when they change the weights, and a checksum would then refuse the file.
  write_safetensors(path, file, Checksum::omit);
}

void export_npz(const SavedModel& model, const std::string& path) { write_npz(path, state_dict(model)); }

}  // namespace gyre
