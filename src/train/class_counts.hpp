#pragma once

// How common each class is in the training split, for the losses that need to know.
#include "gyre/core/graph.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// If a loss of the filled-in config has "balanced" weights, counts the classes into the signature. Of a large split,
/// it reads only enough batches to find each class a thousand times.
void add_class_counts(Dataset& data, const Json& config);

/// Gives the losses in `graph` that draw classes their counts in up to 1,024 batches.
void count_sampled_classes(const Graph& graph, const Dataset& data);

}  // namespace gyre
