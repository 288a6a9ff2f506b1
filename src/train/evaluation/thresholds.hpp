#pragma once

#include <string>
#include <vector>

#include "gyre/core/options.hpp"
#include "train/evaluation/evaluator.hpp"

// "train.threshold" and "train.positive_class". A threshold that validation chooses travels among the scores, as
// "threshold", so the best weights' own is kept with their record, in checkpoints too.
namespace gyre {

/// Declares both options of the section, and checks their form.
void declare_threshold_options(const Options& train);

/// Writes into the model's signature what its config says of them. A threshold that is yet to be chosen is 0.5.
void add_decisions(SavedModel& model);

/// Whether the model's config asks for a threshold that is chosen on validation data.
bool chooses_threshold(const SavedModel& model);

/// Scores the validation split, at the thresholds that are best for it if the model chooses any.
Scores validate(const Evaluator& evaluator, const SavedModel& model, const Split& split, Cluster& cluster);

/// With the thresholds among `scores`.
SavedModel with_thresholds(SavedModel model, const Scores& scores);

/// For each output whose validation `scores` miss the precision that was asked for.
std::vector<std::string> threshold_warnings(const SavedModel& model, const Scores& scores);

}  // namespace gyre
