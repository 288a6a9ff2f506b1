#pragma once

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"

namespace gyre {

/// Those of a model's `scores` that repeating the last known value has too, on the same targets. Empty unless the split
/// holds forecasts.
Scores baseline_scores(const Split& split, const Signature& signature, const Scores& scores);

}  // namespace gyre
