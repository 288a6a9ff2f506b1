#pragma once

#include <string>

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"

namespace gyre {

/// Those of a model's scores that the simplest forecasts have too, on the same targets.
struct Baselines {
  /// Of repeating the last known value. Empty unless the split holds forecasts.
  Scores last;
  /// Of repeating the last season. Empty too unless they are numbers, and have a season.
  Scores seasonal;
};

Baselines baseline_scores(const Split& split, const Signature& signature, const Scores& scores);

/// Empty unless a baseline does better than the model on the split that `title` names.
std::string baseline_warning(const Scores& scores, const Baselines& baselines, const std::string& title);

/// Empty unless `mase` leaves out series of the split.
std::string unscaled_series_warning(const Split& split);

}  // namespace gyre
