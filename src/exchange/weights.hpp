#pragma once

#include <string>

#include "model/file/saved_model.hpp"

namespace gyre {

/// The weights alone, under PyTorch's names. A tied weight is written under each of its names, as `load_state_dict`
/// expects. The metadata's "signature" has the vocabularies and scalers, and its "tied" the further names.
void export_safetensors(const SavedModel& model, const std::string& path);

/// The same tensors, and nothing else.
void export_npz(const SavedModel& model, const std::string& path);

/// Adds "quantiles" to an export's metadata: the levels of each output that predicts them.
void add_levels(const SavedModel& model, std::map<std::string, std::string>& metadata);

}  // namespace gyre
