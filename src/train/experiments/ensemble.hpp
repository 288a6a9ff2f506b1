#pragma once

#include <string>
#include <vector>

#include "model/file/saved_model.hpp"

namespace gyre {

struct EnsembleMember {
  /// For messages.
  std::string source;
  SavedModel model;
};

/// One model, whose outputs are the means of its members'. Their weights, states and shown values get names that start
/// with "member_1." and so on. The data's options and the losses are those of the first member. If that is calibrated,
/// the ensemble has such a weight too, which is yet to be fitted. Throws `InputError` for members that do not take and
/// give the same.
SavedModel average_models(const std::vector<EnsembleMember>& members);

/// Whether an ensemble that starts with this model can compute its loss, which is otherwise NaN.
bool has_ensemble_loss(const SavedModel& first);

}  // namespace gyre
