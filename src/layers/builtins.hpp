#pragma once

#include "gyre/layers/registry.hpp"

namespace gyre {

/// The layers, losses and initializers that every config can name.
void add_builtins(Registry& registry);

}  // namespace gyre
