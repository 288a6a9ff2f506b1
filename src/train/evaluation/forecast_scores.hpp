#pragma once

#include <string>
#include <vector>

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"
#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"

// A forecast's scores in detail. They are of the model's first output.
namespace gyre {

/// Whether the split holds forecasts of numbers that the model makes.
bool is_forecast(const SavedModel& model, const Split& split);

/// The targets of one series, or at one distance ahead.
struct ForecastPart {
  /// The series' name, or the distance.
  std::string name;
  /// A series' cells in the "series" columns.
  std::vector<std::string> keys;
  /// "count", "mae", "smape" and "mase", which may be NaN; and with a distribution, "crps" and "coverage".
  Scores model;
  Scores baseline;
  /// Empty without a season.
  Scores seasonal_baseline;
  /// The last of the split's examples that has such a target.
  std::int64_t last_example = 0;
};

struct ForecastBreakdown {
  /// Those that have a target in the split.
  std::vector<ForecastPart> by_series;
  std::vector<ForecastPart> by_ahead;
};

ForecastBreakdown forecast_breakdown(const SavedModel& model, const Split& split, const Hardware& hardware);

/// One forecast beside its past. What is missing is NaN.
struct ForecastView {
  /// Of the history, and then of the horizon.
  std::vector<std::string> times;
  std::vector<double> history;
  // These have a value for each row of the horizon.
  std::vector<double> actual;
  std::vector<double> forecast;
  /// The ends of the widest interval, and the share that it is meant to hold. Empty and 0 if there is none.
  std::vector<double> lower;
  std::vector<double> upper;
  double nominal_coverage = 0;
  /// The last season repeated, or without one the last value.
  std::vector<double> baseline;
};

/// For each of the split's `examples`, the forecast of the column `target` from its last row.
std::vector<ForecastView> forecast_views(const SavedModel& model, const Split& split,
                                         const std::vector<std::int64_t>& examples, std::size_t target,
                                         const Hardware& hardware);

}  // namespace gyre
