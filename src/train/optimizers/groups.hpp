#pragma once

#include <vector>

#include "gyre/core/graph.hpp"
#include "gyre/train/train_options.hpp"

namespace gyre {

/// Parameters that are trained alike, with every setting decided.
struct TrainedGroup {
  std::vector<Variable> parameters;
  double learning_rate = 0;
  double weight_decay = 0;
  double l1 = 0;
  double l2 = 0;
};

/// The groups that have something to train; those that no group names come first. Throws for a name that matches
/// nothing.
std::vector<TrainedGroup> trained_groups(const std::vector<Variable>& parameters, const TrainOptions& settings);

/// The parameters of all groups, in order.
std::vector<Variable> parameters_of(const std::vector<TrainedGroup>& groups);

}  // namespace gyre
