#pragma once

#include <string>

#include "gyre/train/callbacks.hpp"
#include "layers/network.hpp"

namespace gyre {

/// Sets every parameter from a safetensors file or a run folder. Lists all tensors that are missing, unused or
/// misshapen in an error that starts with `place`.
void load_initial_weights(const std::string& path, const Network& network, const Signature& signature,
                          const std::string& place, const Callbacks& callbacks);

}  // namespace gyre
