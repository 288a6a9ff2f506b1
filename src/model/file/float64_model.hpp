#pragma once

#include <string>

#include "io/safetensors.hpp"
#include "model/file/saved_model.hpp"

// A model with fields that need float64 (core/signature/float64_fields.hpp) is saved in two forms that share their
// weights. The one in float32 is for the C++ API, streams and exports. The other is for `predict` and `eval`.
namespace gyre {

/// The weights are those of `float64_form`.
void save_model(const std::string& path, const SavedModel& float32_form, const SavedModel& float64_form);
/// What `save_model` would write to `path`. `float32_form` is null for a model that has only one form.
TensorFile model_contents(const std::string& path, const SavedModel& model, const SavedModel* float32_form);

/// As `load_model`, in the float64 form if there is one.
SavedModel load_float64_model(const std::string& path);
/// The same from what was read of a file, which may be that of a model that runs only by name.
SavedModel float64_model_in(TensorFile file, const std::string& source);
/// That form alone, as the bytes of a model file. Empty if there is none.
std::string float64_model_bytes(const std::string& path);

}  // namespace gyre
