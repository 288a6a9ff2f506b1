#pragma once

#include <array>
#include <functional>
#include <span>

#include "data/table/seasons.hpp"
#include "data/table_split.hpp"
#include "model/prediction_form.hpp"

namespace gyre {

/// Sums over forecasts, from which their metrics follow.
class ForecastTally {
 public:
  /// `scale` is the series' own, and NaN if it has none.
  void add_point(double predicted, double target, double scale);
  /// `values` has the target's number from each block of the output.
  void add_crps(const PredictionForm& form, std::span<const double> values, double target);
  void add_coverage(const PredictionForm& form, std::span<const double> values, double target);
  void add(const ForecastTally& other) {
    for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i] += other.sums_[i];
  }

  std::span<double> sums() { return sums_; }
  double count() const { return sums_[points]; }
  double mae() const { return sums_[errors] / sums_[points]; }
  /// In percent. A forecast of 0 for a target of 0 has no error.
  double smape() const { return 200 * sums_[relative_errors] / sums_[points]; }
  /// Over the series that have a scale.
  double mase() const { return sums_[scaled_errors] / sums_[scaled_points]; }
  double crps() const { return sums_[ranked_scores] / sums_[distributions]; }
  double coverage() const { return sums_[covered] / sums_[intervals]; }

 private:
  enum Sum : std::uint8_t {
    points,
    errors,
    relative_errors,
    scaled_points,
    scaled_errors,
    distributions,
    ranked_scores,
    intervals,
    covered
  };

  std::array<double, covered + 1> sums_{};
};

/// Where a forecast of one column starts.
struct ForecastOrigin {
  const PreparedTable::Run* run = nullptr;
  /// The last row that it sees.
  std::int64_t row = 0;
  /// Among the option "targets".
  std::size_t column = 0;

  bool operator==(const ForecastOrigin&) const = default;
};

/// One target of a batch of forecasts.
struct ForecastTarget {
  /// Its position in the batch's tensor of targets.
  std::size_t element = 0;
  ForecastOrigin origin;
  /// From 1.
  std::int64_t ahead = 1;
  double value = 0;
  /// See `SeriesHistory::error_scale` and `SeriesHistory::seasonal_value`.
  double scale = 0;
  double seasonal_value = 0;
};

/// Null unless the split holds forecasts of numbers.
const TableSplit* forecast_split(const Split& split);

/// Visits the targets that are present. `targets` are those of the batch `index`, from its example `first` on.
void for_each_forecast(const TableSplit& split, std::int64_t index, std::int64_t first, const Tensor& targets,
                       const std::function<void(const ForecastTarget&)>& visit);

/// An output with several blocks of `width` columns, read by target.
class PredictedBlocks {
 public:
  /// Throws unless the output fits the form and the targets.
  PredictedBlocks(const PredictionForm& form, const Tensor& output, const Tensor& targets, std::int64_t width);

  /// The number of each block for an element of the targets. It lasts until the next call.
  std::span<const double> at(std::size_t element);

 private:
  std::vector<double> output_;
  std::size_t width_;
  std::vector<double> values_;
};

}  // namespace gyre
