#include "exchange/weights.hpp"

#include "io/safetensors.hpp"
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

void export_safetensors(const SavedModel& model, const std::string& path) {
  Json tied = Json::object();
  for (const auto& [alias, name] : model.aliases) tied[alias] = name;
  const TensorFile file{state_dict(model),
                        {{"format", "pt"}, {"signature", model.signature.to_json().dump()}, {"tied", tied.dump()}}};
  // Other tools keep the metadata when they change the weights, and a checksum would then refuse the file.
  write_safetensors(path, file, Checksum::omit);
}

void export_npz(const SavedModel& model, const std::string& path) { write_npz(path, state_dict(model)); }

}  // namespace gyre
