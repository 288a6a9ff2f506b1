#pragma once

#include <string>

#include "train/evaluation/metrics.hpp"

namespace gyre {

/// HTML of a tally that has counted classes: the main scores, the confusion matrix, the ROC and precision-recall
/// curves, and a table of the classes.
std::string view_classes(const Field& target, const Tally& tally);

}  // namespace gyre
