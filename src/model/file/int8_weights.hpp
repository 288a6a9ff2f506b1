#pragma once

#include "io/safetensors.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {

/// Whether any of its outputs needs an int8 product or embedding.
bool is_quantized(const SavedModel& model);

/// If `results` need any of those, raises the file's version, and has it store their weights as int8.
void mark_int8_weights(const std::vector<Expr>& results, TensorFile& file);

}  // namespace gyre
