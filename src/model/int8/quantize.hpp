#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/safetensors.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {

struct QuantizedFile {
  TensorFile file;
  /// The layers that have int8 products or embeddings now, and those that would have if they were not left out.
  std::vector<std::string> layers;
  std::vector<std::string> left_out;
};

/// Whether the layer of this name is to be quantised.
using LayerChoice = std::function<bool(std::string_view layer)>;

/// Rewrites all the graphs of a float32 model file that loads, and rounds their weights.
QuantizedFile quantize_model(const TensorFile& model, const LayerChoice& is_chosen);

/// A model that gives what the quantised one would, from the float32 weights of `model` as they are at each call.
SavedModel with_int8_rounding(SavedModel model);

/// What its tensors take in a file.
std::int64_t stored_bytes(const TensorFile& file);

}  // namespace gyre
