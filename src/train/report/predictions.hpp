#pragma once

#include <string>

#include "gyre/data/reader.hpp"
#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"

namespace gyre {

/// HTML that sets the model's present predictions beside their targets, for the first examples of the validation set,
/// or else of the training set. Classes are counted over the whole split; if that is the training set, only once the
/// run has `ended`.
std::string view_predictions(const SavedModel& model, const Dataset& data, const Hardware& hardware, bool ended);

}  // namespace gyre
