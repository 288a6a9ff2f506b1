#include "data/table/seasons.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

namespace gyre {
namespace {

/// The steps in `cycle`, if they are a whole number; else 1.
std::int64_t steps_within(double cycle, double step) {
  const double count = std::round(cycle / step);
  return count >= 2 && count <= 1e6 && std::abs(cycle / step - count) < 0.02 ? static_cast<std::int64_t>(count) : 1;
}

std::int64_t season_of_calendar(const CalendarRule& rule, double step) {
  if (rule.months > 0)
    return steps_within(12, rule.months / static_cast<double>(std::max<std::size_t>(rule.days.size(), 1)));
  const bool by_days = Calendar::goes_by_days(step);
  if (by_days && step > 6.5 * day_seconds) return steps_within(364 * day_seconds, step);
  if (rule.sessions.empty()) return steps_within(by_days ? 7 * day_seconds : day_seconds, step);
  double rows = 0;
  std::set<std::int64_t> days;
  constexpr auto day = static_cast<std::int64_t>(day_seconds);
  for (const CalendarRule::Session& session : rule.sessions) {
    rows += 1 + std::round(static_cast<double>(session.last - session.first) / (by_days ? day_seconds : step));
    for (std::int64_t each = session.first / day; each <= session.last / day; ++each) days.insert(each);
  }
  // Where the days differ, only the week repeats.
  const std::int64_t of_day = by_days ? 1 : steps_within(rows, static_cast<double>(days.size()));
  return of_day > 1 ? of_day : steps_within(rows, 1);
}

}  // namespace

std::int64_t season_of(const TableOptions& options, const TableFit& fit) {
  if (options.season) return *options.season;
  if (options.horizon == 0 || !fit.time_is_date) return 1;
  if (!fit.calendars.rules.empty()) return season_of_calendar(fit.calendars.rules[0], fit.time_step);
  if (fit.only_weekdays) return 5;
  // A model without calendars knows months only by their length.
  const double months = fit.time_step / (30.4 * day_seconds);
  return season_of_calendar({.months = months > 0.9 && months < 13 ? static_cast<int>(std::lround(months)) : 0},
                            fit.time_step);
}

SeriesHistory::SeriesHistory(std::shared_ptr<const PreparedTable> data, const TableOptions& options, std::uint8_t part)
    : data_(std::move(data)),
      targets_(options.targets),
      horizon_(options.horizon),
      season_(season_of(options, data_->fit)),
      part_(part) {
  for (const std::string& name : targets_) columns_.push_back(&data_->table.column(name));
}

double SeriesHistory::seasonal_value(const PreparedTable::Run& run, std::size_t target, std::int64_t last,
                                     std::int64_t ahead) const {
  for (std::int64_t row = last + ahead - (ahead + season_ - 1) / season_ * season_; row >= run.begin; row -= season_) {
    if (const double found = value(target, row); !std::isnan(found)) return found;
  }
  return std::numeric_limits<double>::quiet_NaN();
}

double SeriesHistory::mean_seasonal_change(std::size_t series, std::size_t target, int end_part) const {
  double sum = 0;
  double count = 0;
  for (const PreparedTable::Run& run : std::ranges::equal_range(data_->runs, series, {}, &PreparedTable::Run::series)) {
    for (std::int64_t row = run.begin + season_; row < run.end && data_->parts[row] < end_part; ++row) {
      const double change = std::abs(value(target, row) - value(target, row - season_));
      if (std::isnan(change)) continue;
      sum += change;
      ++count;
    }
  }
  return count > 0 ? sum / count : std::numeric_limits<double>::quiet_NaN();
}

double SeriesHistory::error_scale(std::size_t series, std::size_t target) const {
  const auto [entry, is_new] = scales_.try_emplace({series, target});
  if (is_new) entry->second = mean_seasonal_change(series, target, part_);
  if (is_new && std::isnan(entry->second)) entry->second = mean_seasonal_change(series, target, part_ + 1);
  return entry->second > 0 ? entry->second : std::numeric_limits<double>::quiet_NaN();
}

std::string row_time(const PreparedTable& data, const PreparedTable::Run& run, std::int64_t row) {
  const DataTable::Series& series = data.table.series[run.series];
  const std::int64_t own = std::min(row, run.end - 1);
  if (data.table.times.empty()) return std::to_string(data.position(series, own) + row - own);
  return data.table.time_text(series, own, row - own);
}

}  // namespace gyre
