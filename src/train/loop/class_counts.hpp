#pragma once

#include "gyre/core/graph.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// Tells the losses in `graph` that draw classes how common each is, in batches from all over the training data.
void count_sampled_classes(const Graph& graph, const Dataset& data);

}  // namespace gyre
