#pragma once

#include <string>

#include "model/saved_model.hpp"

namespace gyre {

/// Writes what `Model::predict` computes, with steps and batch free. With `stream`, the state is an input and an
/// output. Throws `InputError`, with the layer and the reason, for what ONNX cannot do.
void export_onnx(const SavedModel& model, const std::string& path, bool stream);

}  // namespace gyre
