#pragma once

#include <string>

#include "gyre/data/reader.hpp"
#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"

namespace gyre {

/// HTML that sets the model's present predictions beside their targets: on the validation set, or else on the test set
/// once that was `tested`, or else on the training set. Classes and forecasts are scored over the whole split; without
/// a validation set, only once the run has `ended`.
std::string view_predictions(const SavedModel& model, const Dataset& data, const Hardware& hardware, bool ended,
                             bool tested);

}  // namespace gyre
