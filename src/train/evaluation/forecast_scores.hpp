#pragma once

#include <map>
#include <string>
#include <vector>

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"
#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"
#include "train/evaluation/forecast_tally.hpp"

// A forecast's scores in detail. They are of the model's first output.
namespace gyre {

/// Whether the split holds forecasts of numbers that the model makes.
bool is_forecast(const SavedModel& model, const Split& split);

/// The targets of one series, at one distance ahead, or in one column.
struct ForecastPart {
  /// The series' name, the distance, or the column's name.
  std::string name;
  /// "count", "mae", "smape" and "mase", which may be NaN; and with a distribution, "crps" and "coverage".
  Scores model;
  Scores baseline;
  /// Empty without a season.
  Scores seasonal_baseline;
  /// Its last forecast, and the one with the largest error for its series' scale.
  ForecastOrigin latest;
  ForecastOrigin worst;
};

struct ForecastBreakdown {
  ForecastPart whole;
  /// Those that have a target in the split.
  std::vector<ForecastPart> by_series;
  std::vector<ForecastPart> by_ahead;
  std::vector<ForecastPart> by_column;
};

ForecastBreakdown forecast_breakdown(const SavedModel& model, const Split& split, const Hardware& hardware);

/// What the model and the baseline gave for one row.
struct ForecastRow {
  double forecast = 0;
  /// The ends of the widest interval; NaN if there is none.
  double lower = 0;
  double upper = 0;
  /// The last season repeated, or without one the last value.
  double baseline = 0;
};

/// By row of the table. A row whose target is missing is left out.
using ForecastTrack = std::map<std::int64_t, ForecastRow>;

/// For each origin: its forecast, and those that are up to `reach` whole horizons before and after it in the split.
std::vector<ForecastTrack> forecast_tracks(const SavedModel& model, const Split& split,
                                           const std::vector<ForecastOrigin>& origins, std::int64_t reach,
                                           const Hardware& hardware);

}  // namespace gyre
