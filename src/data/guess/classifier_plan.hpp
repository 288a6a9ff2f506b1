#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/guess/draft.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// The rest of `gyre init`'s config, for a small set of sequences of numbers that each have a class. docs/training.md
/// has the rules, and how they fare on public sets.
struct ClassifierPlan {
  /// Changes to the data's options.
  std::vector<Draft::Entry> data;
  std::vector<Draft::Entry> model;
  Draft::Entry loss;
  std::vector<Draft::Entry> train;
  /// What was chosen and why, for the log.
  std::string summary;
};

/// Empty for any other data. `data` was loaded with `options`, of which the user set those in `given`.
std::optional<ClassifierPlan> plan_classifier(const Dataset& data, const Json& options, const Json& given);

}  // namespace gyre
