#pragma once

#include "gyre/data/reader.hpp"

namespace gyre {

/// If a loss of the filled-in config has "balanced" weights, counts the training split's classes into the signature.
void add_class_counts(Dataset& data, const Json& config);

}  // namespace gyre
