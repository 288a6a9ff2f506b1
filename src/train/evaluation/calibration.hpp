#pragma once

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"
#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"
#include "train/weights.hpp"

namespace gyre {

/// Sets the factors of each output whose loss has "calibrate", so that its quantiles hold their shares of the targets
/// of `valid`, and returns those weights. Empty if the model has none, or `valid` is null.
Weights calibrate_quantiles(const SavedModel& model, const Split* valid, const Hardware& hardware,
                            const Callbacks& callbacks);

}  // namespace gyre
