#pragma once

#include <memory>

#include "gyre/core/layer.hpp"

namespace gyre {

/// The layer "pretrained": the graph of a model file, whose weights become the layer's parameters. It is here since
/// the folder `layers` cannot read model files.
std::unique_ptr<Layer> make_pretrained_layer(const Options& options);

}  // namespace gyre
