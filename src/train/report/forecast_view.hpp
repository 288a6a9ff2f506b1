#pragma once

#include <string>

#include "gyre/data/reader.hpp"
#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"

namespace gyre {

/// HTML of a split for which `is_forecast` holds: the main scores beside the baseline's; the history, the forecast and
/// its interval for typical series and the worst ones; and the scores by distance ahead and by series.
std::string view_forecasts(const SavedModel& model, const Split& split, const Hardware& hardware);

}  // namespace gyre
