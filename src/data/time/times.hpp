#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A time is a double: a plain number, or for a date the seconds since 1970. No zone is applied but one that is written.
namespace gyre {

constexpr double day_seconds = 86400;

/// A time with its zone.
struct Moment {
  double time = 0;
  /// Seconds east of UTC.
  int offset = 0;

  /// What the clocks there show.
  double local() const { return time + offset; }
};

/// What the text of one cell says.
struct Time {
  enum class Kind : std::uint8_t { number, clock, date, date_with_zone };
  enum class Order : std::uint8_t { unstated, day_first, month_first, ambiguous };

  double value = 0;
  int offset = 0;
  Kind kind = Kind::number;
  /// Of two digits, and so taken to lie from 1969 to 2068.
  bool has_short_year = false;
  /// What a date such as 13/01/2024 shows. An ambiguous one has `value` with the day first, and `other_value`.
  Order order = Order::unstated;
  double other_value = 0;
};

/// `format` is a value of the option "time_format".
std::optional<Time> parse_time(std::string_view text, const std::string& format);
bool is_time_format(const std::string& format);
/// The values of "time_format" that read a text which "auto" refuses, such as "Dec-23", or takes for a number, such as
/// "2024075".
std::vector<std::string> other_time_formats(std::string_view text);

/// The first day of a month that is written as the number 202403.
std::optional<double> month_of_number(double number);
/// The same date and time of day.
double years_later(double time, int years);
int year_of(double time);

/// The cycles that the option "calendar" may name.
std::vector<std::string> calendar_cycles();
/// How far a date is through a cycle, given by its position among those, in radians.
double calendar_angle(double time, int cycle);

}  // namespace gyre
