#pragma once

#include <cstdint>
#include <vector>

#include "data/table/seasons.hpp"

namespace gyre {

/// What the targets of a forecast look like, before the validation split. Large tables are sampled.
class SeriesSurvey {
 public:
  explicit SeriesSurvey(const SeriesHistory& history);

  /// Whether the series are more like themselves `lag` rows before than at the distances around that.
  bool repeats_after(std::int64_t lag) const;
  /// The shortest distance at which they clearly repeat; 1 if there is none.
  std::int64_t find_season() const;

  std::int64_t count = 0;
  /// In rows.
  std::int64_t shortest = 0, median_length = 0, total_length = 0;
  /// Whether nearly all end at the same time, or there are no times.
  bool end_together = true;
  /// Of all values, in any split.
  double least = 0;
  bool are_whole = true;
  /// The mean size of the median series, and how much larger the large ones are than the small ones.
  double usual_size = 0, size_ratio = 1;
  /// In the median series: the correlation of a change's size with the level, and by how many deviations the means of
  /// its two halves differ.
  double growth_of_changes = 0, drift = 0;

 private:
  void measure_sizes();
  void measure_lags();
  /// By what share the series differ less at `lag` than at the worst distance from half of it on.
  double dip_at(std::int64_t lag) const;

  /// Unbroken stretches, with NaN for what is missing.
  std::vector<std::vector<double>> samples_;
  /// By lag, and averaged over the samples: the mean absolute difference, as a multiple of that at lag 1; the
  /// autocorrelation of the changes; and the pairs of rows that these are from.
  std::vector<double> difference_, correlation_, pairs_;
};

}  // namespace gyre
