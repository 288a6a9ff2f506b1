#include "exchange/weights.hpp"

#include "core/safetensors.hpp"

namespace gyre {

void export_safetensors(const SavedModel& model, const std::string& path) {
  TensorFile file{.metadata = {{"format", "pt"}, {"signature", model.signature.to_json().dump()}}};
  for (const Variable& weight : model.weights) file.tensors[weight.name()] = weight.value();
  for (const auto& [alias, name] : model.aliases) file.tensors[alias] = file.tensors.at(name);
  // Other tools keep the metadata when they change the weights, and a checksum would then refuse the file.
  write_safetensors(path, file, Checksum::omit);
}

}  // namespace gyre
