#pragma once

#include <string>
#include <vector>

#include "gyre/data/reader.hpp"
#include "model/file/saved_model.hpp"

// What makes a score mean less than it seems to.
namespace gyre {

/// Of a run's splits and losses. Throws if `best_metric` has no value on the validation split.
std::vector<std::string> score_warnings(const SavedModel& model, const Dataset& data, const std::string& best_metric);
/// Of one split that a trained model is scored on, which `title` names.
std::vector<std::string> score_warnings(const SavedModel& model, const Split& split, const std::string& title);

/// For each target of classes, a table of how often each split has each.
std::string describe_classes(const SavedModel& model, const Dataset& data);

/// Whether an output predicts classes, as opposed to numbers or the tokens of a text.
bool predicts_classes(const SavedModel& model, const SavedModel::Output& output);
/// Whether it also gives a probability for each class, and they are few enough to rank the examples by each.
bool ranks_classes(const SavedModel& model, const SavedModel::Output& output);

}  // namespace gyre
