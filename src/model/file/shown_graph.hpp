#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "core/neural/layer_values.hpp"
#include "model/file/saved_model.hpp"

// A model file keeps the values that `predict --show` can give in a graph of their own, which nothing else parses.
namespace gyre {

/// Those of the graph's named values that a file can hold, and that need no inputs or variables but `leaves`.
std::vector<NamedValue> showable_values(Graph& graph, const std::unordered_set<Expr>& leaves);

/// For `SavedModel::shown`: the values that the layers of its graph have named, or else the given ones.
std::string shown_to_json(const SavedModel& model);
std::string shown_to_json(const std::vector<NamedValue>& values);

/// Adds the nodes of `model.shown`, which must not be empty, to the model's graph.
std::vector<NamedValue> shown_from_json(const SavedModel& model);

}  // namespace gyre
