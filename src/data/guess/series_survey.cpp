#include "data/guess/series_survey.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace gyre {
namespace {

constexpr std::int64_t most_surveyed_series = 200, most_surveyed_rows = 100'000, longest_found_season = 400;

/// 0 for no values.
template <class T>
T order_statistic(std::vector<T> values, double share) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(share * static_cast<double>(values.size()))];
}

/// Running means and sums of products of pairs, of which those with a NaN are left out.
struct PairMoments {
  double count = 0, mean_x = 0, mean_y = 0, xx = 0, yy = 0, xy = 0;

  void add(double x, double y) {
    if (std::isnan(x + y)) return;
    const double dx = x - mean_x, dy = y - mean_y;
    ++count;
    mean_x += dx / count;
    mean_y += dy / count;
    xx += dx * (x - mean_x);
    yy += dy * (y - mean_y);
    xy += dx * (y - mean_y);
  }
  double correlation() const { return xx > 0 && yy > 0 ? xy / std::sqrt(xx * yy) : 0; }
};

double mean_difference(std::span<const double> values, std::size_t lag) {
  double sum = 0, count = 0;
  for (std::size_t i = lag; i < values.size(); ++i) {
    const double difference = std::abs(values[i] - values[i - lag]);
    if (std::isnan(difference)) continue;
    sum += difference;
    ++count;
  }
  return count > 0 ? sum / count : 0;
}

/// From each value to the next, less their mean. One that is missing is 0.
std::vector<double> centred_changes(std::span<const double> values) {
  PairMoments all;
  for (std::size_t i = 1; i < values.size(); ++i) all.add(values[i] - values[i - 1], 0);
  std::vector<double> changes(values.begin() + 1, values.end());
  for (std::size_t i = 0; i < changes.size(); ++i) {
    const double change = values[i + 1] - values[i] - all.mean_x;
    changes[i] = std::isnan(change) ? 0 : change;
  }
  return changes;
}

double lagged_product(std::span<const double> values, std::size_t lag) {
  double sum = 0;
  for (std::size_t i = lag; i < values.size(); ++i) sum += values[i] * values[i - lag];
  return sum / static_cast<double>(values.size() - lag);
}

}  // namespace

SeriesSurvey::SeriesSurvey(const SeriesHistory& history) : least(std::numeric_limits<double>::infinity()) {
  const PreparedTable& data = history.data();
  const std::int64_t targets = std::ssize(history.targets());
  const std::int64_t pairs = std::ssize(data.table.series) * targets;
  const std::int64_t every = (pairs + most_surveyed_series - 1) / most_surveyed_series;
  const std::int64_t most_rows = most_surveyed_rows / std::min(pairs, most_surveyed_series);
  std::vector<std::int64_t> lengths;
  std::vector<double> ends;
  for (std::size_t series = 0; series < data.table.series.size(); ++series) {
    std::int64_t length = 0, longest = 0, longest_end = 0;
    for (const PreparedTable::Run& run : std::ranges::equal_range(data.runs, series, {}, &PreparedTable::Run::series)) {
      std::int64_t end = run.begin;
      while (end < run.inputs_end && data.parts[end] == 0) ++end;
      length += end - run.begin;
      if (end - run.begin >= longest) std::tie(longest, longest_end) = std::pair(end - run.begin, end);
    }
    for (std::int64_t target = 0; target < targets; ++target) {
      for (std::int64_t row = data.table.series[series].begin; row < data.table.series[series].end; ++row) {
        const double value = history.value(target, row);
        least = std::fmin(least, value);
        are_whole = are_whole && (std::isnan(value) || value == std::floor(value));
      }
      if ((static_cast<std::int64_t>(series) * targets + target) % every != 0 || longest < 2) continue;
      std::vector<double>& sample = samples_.emplace_back();
      for (std::int64_t row = longest_end - std::min(longest, most_rows); row < longest_end; ++row)
        sample.push_back(history.value(target, row));
    }
    if (length == 0) continue;
    lengths.push_back(length);
    total_length += length;
    if (!data.table.times.empty()) ends.push_back(data.table.times[data.table.series[series].end - 1]);
  }
  count = std::ssize(lengths);
  median_length = order_statistic(lengths, 0.5);
  // A series of so few rows is often a misspelt name. No window is shortened for it, and so the reader points it out.
  constexpr std::int64_t least_length = 4;
  std::erase_if(lengths, [&](std::int64_t length) { return length < std::min(least_length, median_length); });
  shortest = lengths.empty() ? 0 : std::ranges::min(lengths);
  end_together = ends.empty() || order_statistic(ends, 0.25) == std::ranges::max(ends);
  measure_sizes();
  measure_lags();
}

void SeriesSurvey::measure_sizes() {
  std::vector<double> sizes, growths, drifts;
  for (const std::vector<double>& values : samples_) {
    PairMoments whole, changes, halves;
    const std::size_t half = values.size() / 2;
    for (std::size_t i = 0; i < values.size(); ++i) {
      whole.add(values[i], std::abs(values[i]));
      if (i > 0) changes.add(values[i] + values[i - 1], std::abs(values[i] - values[i - 1]));
      if (i < half) halves.add(values[i], values[i + half]);
    }
    if (whole.xx == 0) continue;
    sizes.push_back(whole.mean_y);
    growths.push_back(changes.correlation());
    drifts.push_back(std::abs(halves.mean_x - halves.mean_y) / std::sqrt(whole.xx / whole.count));
  }
  usual_size = order_statistic(sizes, 0.5);
  if (!sizes.empty()) size_ratio = order_statistic(sizes, 0.95) / order_statistic(sizes, 0.05);
  growth_of_changes = order_statistic(growths, 0.5);
  drift = order_statistic(drifts, 0.5);
}

void SeriesSurvey::measure_lags() {
  std::vector<std::size_t> lengths;
  for (const std::vector<double>& values : samples_) lengths.push_back(values.size());
  // The same samples serve all lags, or the curves would jump where one runs out.
  const std::size_t usual = order_statistic(lengths, 0.5);
  const std::size_t lags = std::min<std::size_t>(usual / 3, longest_found_season) + 2;
  for (std::vector<double>* curve : {&difference_, &correlation_, &pairs_}) curve->resize(lags);
  double used = 0;
  for (const std::vector<double>& values : samples_) {
    const std::vector<double> changes = centred_changes(values);
    const double unit = mean_difference(values, 1);
    const double variance = lagged_product(changes, 0);
    if (changes.size() < 2 * lags || variance <= 1e-20 * unit * unit) continue;
    ++used;
    for (std::size_t lag = 1; lag < lags; ++lag) {
      difference_[lag] += (mean_difference(values, lag) / unit - difference_[lag]) / used;
      correlation_[lag] += (lagged_product(changes, lag) / variance - correlation_[lag]) / used;
      pairs_[lag] += static_cast<double>(changes.size() - lag);
    }
  }
}

double SeriesSurvey::dip_at(std::int64_t lag) const {
  if (lag < 2 || lag + 1 >= std::ssize(difference_) || pairs_[lag] == 0) return 0;
  return 1 - difference_[lag] / std::ranges::max(std::span(difference_).subspan(lag / 2, lag - lag / 2));
}

// A sharp season shows in the changes, even on a trend. A smooth one drowns in the noise of those, but leaves the
// series nearly as like itself as it is from one row to the next. A random walk does neither.
bool SeriesSurvey::repeats_after(std::int64_t lag) const {
  if (lag < 2 || lag + 1 >= std::ssize(difference_) || pairs_[lag] == 0) return false;
  const bool is_sharp = correlation_[lag] > std::max(0.1, 4 / std::sqrt(pairs_[lag])) &&
                        correlation_[lag] > std::max(correlation_[lag - 1], correlation_[lag + 1]);
  return is_sharp || (dip_at(lag) > 0.2 + 2 / std::sqrt(pairs_[lag]) && difference_[lag] < 1.3);
}

std::int64_t SeriesSurvey::find_season() const {
  std::vector<std::int64_t> found;
  double deepest = 0;
  for (std::int64_t lag = 2; lag + 1 < std::ssize(difference_); ++lag) {
    const std::int64_t reach = std::max<std::int64_t>(lag / 4, 1);
    const auto around = std::span(difference_)
                            .subspan(lag - reach)
                            .first(std::min(2 * reach + 1, std::ssize(difference_) - (lag - reach)));
    const bool stands_out = difference_[lag] == std::ranges::min(around) ||
                            correlation_[lag] > 0.1 + std::max(correlation_[lag - 1], correlation_[lag + 1]);
    if (!stands_out || !repeats_after(lag)) continue;
    found.push_back(lag);
    deepest = std::max(deepest, correlation_[lag] + dip_at(lag));
  }
  // Its multiples repeat about as well, and its fractions far worse.
  const auto first =
      std::ranges::find_if(found, [&](std::int64_t lag) { return correlation_[lag] + dip_at(lag) >= 0.7 * deepest; });
  return first != found.end() ? *first : 1;
}

}  // namespace gyre
