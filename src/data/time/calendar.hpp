#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/signature/calendar_details.hpp"
#include "data/time/times.hpp"

namespace gyre {

class Archive;

/// When the rows of a series come, by its own clock.
class Calendar {
 public:
  /// `step` is the usual time between two rows.
  explicit Calendar(double step = 1, CalendarRule rule = {}) : step_(step), rule_(std::move(rule)) {}

  /// The time of the row that comes `steps` rows later. It has the same offset, as an offset does not tell when the
  /// clocks will change.
  Moment after(Moment moment, std::int64_t steps) const;
  /// Whether `next` comes just when it should.
  bool is_on_time(Moment moment, Moment next) const;
  /// Whether `next` is nearer to the time of a later row than to its own.
  bool is_gap(Moment moment, Moment next) const;
  /// If the series has a working week, and after this gap it starts a new day as usual: the working days in between.
  std::optional<std::int64_t> days_off(Moment moment, Moment next) const;

  /// Such as "every day but Saturday and Sunday".
  std::string describe() const;
  const CalendarRule& rule() const { return rule_; }

  /// When the clocks change, hourly rows stay an hour apart, while daily ones keep their time of day.
  static double interval(Moment moment, Moment next);
  /// Whether rows are a day or more apart. They then keep their time of day, and the rule is only about dates.
  static bool goes_by_days(double step) { return step >= 23 * 3600; }
  /// The day of a month that a position among `rule.days` stands for.
  static double day_in_month(double in_month, int position, const std::vector<int>& weekdays);
  /// Seconds since the Monday before.
  static double time_of_week(double local);
  static CalendarRule monday_to_friday();

 private:
  friend void transfer(Archive& archive, Calendar& calendar);

  /// The time between two rows of a session.
  double unit() const { return goes_by_days(step_) ? day_seconds : step_; }
  double next_in_sessions(double local) const;
  double next_in_months(double local) const;
  double months_later(double local, std::int64_t steps) const;
  /// By how much `next` is late.
  double delay(Moment moment, Moment next) const;
  /// The first time of day of each weekday, or empty if it has no rows.
  std::vector<std::optional<double>> openings() const;

  double step_;
  CalendarRule rule_;
};

/// The times of one series, in order.
struct Timeline {
  std::span<const double> times;
  /// In minutes. Empty if the times have no zone.
  std::span<const std::int16_t> offsets;

  Moment operator[](std::size_t row) const { return {times[row], offsets.empty() ? 0 : 60 * offsets[row]}; }
};

struct LearnedCalendars {
  /// The commonest first.
  std::vector<Calendar> calendars;
  /// For each series, the position of its own.
  std::vector<std::size_t> of_series;
};

/// Finds out which weekdays, hours and days of the month occur in series of dates. One that does not show a calendar of
/// its own takes the `known` one that it fits best; or, if none is known, that of all the series together.
LearnedCalendars learn_calendars(std::span<const Timeline> series, double step, std::vector<CalendarRule> known);

}  // namespace gyre
