#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gyre/core/layer.hpp"

namespace gyre {

/// From a safetensors file: the tensors under `name_in_file`, or else under the layer's own name, or else all.
void load_layer(Layer& layer, const std::string& path, const std::optional<std::string>& name_in_file);

/// Sets the rows of the `words` that a text file in the format of GloVe or word2vec has. It may be gzipped. Words
/// match in any of Unicode's normal forms C and D.
void load_vectors(const Variable& table, const std::vector<std::string>& words, const std::string& path);

}  // namespace gyre
