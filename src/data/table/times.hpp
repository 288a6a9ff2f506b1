#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A time is a double: a plain number, or for a date the seconds since 1970. No zone is applied but one that is written.
namespace gyre {

constexpr double day_seconds = 86400;

struct Time {
  enum class Order : std::uint8_t { unstated, day_first, month_first, ambiguous };

  double value = 0;
  bool is_date = true;
  bool has_zone = false;
  /// What a date such as 13/01/2024 shows. An ambiguous one has `value` with the day first, and `other_value`.
  Order order = Order::unstated;
  double other_value = 0;
};

/// `format` is a value of the option "time_format".
std::optional<Time> parse_time(std::string_view text, const std::string& format);
bool is_time_format(const std::string& format);

/// How the times of a series are spaced and written.
struct Clock {
  bool is_date = false;
  bool has_zone = false;
  /// The usual distance between two rows.
  double step = 1;
  /// Whether there is a row for each day but Saturday and Sunday.
  bool only_weekdays = false;

  /// Steps of about a month, or several, follow the calendar.
  double after(double time, std::int64_t steps) const;
  bool is_gap(double time, double next) const;
  std::string text(double time) const;
};

bool is_weekend(double time);

/// The cycles that the option "calendar" may name.
std::vector<std::string> calendar_cycles();
/// How far a date is through a cycle, given by its position among those, in radians.
double calendar_angle(double time, int cycle);

}  // namespace gyre
