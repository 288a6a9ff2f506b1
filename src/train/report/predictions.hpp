#pragma once

#include <string>

#include "gyre/data/reader.hpp"
#include "model/saved_model.hpp"

namespace gyre {

/// HTML that sets the model's present predictions beside their targets, for the first examples of the validation set,
/// or else of the training set.
std::string view_predictions(const SavedModel& model, const Dataset& data, int threads);

}  // namespace gyre
