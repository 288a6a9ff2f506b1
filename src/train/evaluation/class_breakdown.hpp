#pragma once

#include <vector>

#include "train/evaluation/evaluator.hpp"

namespace gyre {

/// Adds to `eval`'s result the keys "classes" and "confusion" of each output that has classes, and not too many.
void add_class_breakdown(const SavedModel& model, const std::vector<Tally>& tallies, Json& result);

}  // namespace gyre
