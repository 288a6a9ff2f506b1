#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "data/table/prepared.hpp"

namespace gyre {

/// Consecutive rows of one run, which are an example's inputs.
struct TableWindow {
  const PreparedTable::Run* run = nullptr;
  std::int64_t begin = 0;
  std::int64_t length = 0;
};

/// The option "season", or else the rows of the shortest cycle that the dates have: a day, a week or a year. 1 if there
/// is none.
std::int64_t season_of(const TableOptions& options, const TableFit& fit);

/// The past of the series that a split forecasts, against which its forecasts are judged. Targets are counted as in the
/// option "targets".
class SeriesHistory {
 public:
  /// Of the split whose targets are the rows of `part`.
  SeriesHistory(std::shared_ptr<const PreparedTable> data, const TableOptions& options, std::uint8_t part);

  const PreparedTable& data() const { return *data_; }
  const std::vector<std::string>& targets() const { return targets_; }
  std::int64_t horizon() const { return horizon_; }
  std::int64_t season() const { return season_; }

  /// NaN if it is missing.
  double value(std::size_t target, std::int64_t row) const { return columns_[target]->values[row]; }
  /// The latest value up to the row `last` that is whole seasons before the row `ahead` after it. NaN if there is none.
  double seasonal_value(const PreparedTable::Run& run, std::size_t target, std::int64_t last, std::int64_t ahead) const;
  /// What MASE divides by: the mean absolute change over a season, in the series' rows before this split; or if those
  /// are no more than a season, in the split's own too. NaN if there is no such change.
  double error_scale(std::size_t series, std::size_t target) const;

 private:
  double mean_seasonal_change(std::size_t series, std::size_t target, int end_part) const;

  std::shared_ptr<const PreparedTable> data_;
  std::vector<std::string> targets_;
  std::vector<const DataTable::Column*> columns_;
  std::int64_t horizon_;
  std::int64_t season_;
  std::uint8_t part_;
  mutable std::map<std::pair<std::size_t, std::size_t>, double> scales_;
};

/// The time of a run's `row`, which may lie past its end. Without times, its number in the series.
std::string row_time(const PreparedTable& data, const PreparedTable::Run& run, std::int64_t row);

}  // namespace gyre
