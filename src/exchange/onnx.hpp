#pragma once

#include <string>

#include "model/file/saved_model.hpp"

namespace gyre {

/// Writes what `Model::predict` computes, with steps and batch free. With `stream`, the state is an input and an
/// output. A model with a decoder becomes its encoder, and beside it the step. Gives what to tell the user. Throws
/// `InputError`, with the layer and the reason, for what ONNX cannot do.
std::string export_onnx(const SavedModel& model, const std::string& path, bool stream);

}  // namespace gyre
