#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/file/saved_model.hpp"

// The JSON files of RTNeural, of GuitarML's plug-ins and of Neural Amp Modeler. All list layers of a few fixed kinds,
// so they are written from a model's config and weights.
namespace gyre {

inline bool is_rtneural_activation(const std::string& name) {
  return name == "tanh" || name == "relu" || name == "sigmoid" || name == "softmax" || name == "elu";
}

struct ExportNotes {
  /// What the file holds, or what can load it.
  std::string summary;
  std::vector<std::string> warnings;
};

/// Each throws `InputError`, with the layer and the reason, for a model that the format cannot hold.
ExportNotes export_rtneural(const SavedModel& model, const std::string& path);
ExportNotes export_guitarml(const SavedModel& model, const std::string& path);
ExportNotes export_nam(const SavedModel& model, const std::string& path);

struct ImportedModel {
  /// A config's "model".
  Json layers = Json::array();
  /// Under Gyre's names.
  std::map<std::string, Tensor> weights;
  Signature signature;
  std::vector<std::string> warnings;
};

/// From a file of any of these formats, or a PyTorch state dict as JSON. Throws `InputError` with the file and the path
/// in it.
ImportedModel import_audio_model(const std::string& path);

}  // namespace gyre
