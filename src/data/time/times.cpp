#include "data/time/times.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "data/table/cells.hpp"
#include "data/time/days.hpp"
#include "data/time/pattern.hpp"
#include "data/time/spelling.hpp"

namespace gyre {
namespace {

/// The year 9999.
constexpr double last_date = 2.5e11;

std::optional<Time> parse_by_pattern(std::string_view text, std::string_view pattern, std::optional<int> offset = {}) {
  const std::optional<PatternMatch> match = read_by_pattern(text, pattern);
  if (!match) return {};
  if (match->offset) offset = match->offset;
  const Time::Kind kind = offset ? Time::Kind::date_with_zone : Time::Kind::date;
  return Time{.value = match->local - offset.value_or(0),
              .offset = offset.value_or(0),
              .kind = match->has_date ? kind : Time::Kind::clock,
              .has_short_year = match->has_short_year};
}

std::optional<Time> parse_by_spelling(std::string_view text, const std::string& format) {
  using enum TimeSpelling::Doubt;
  const std::optional<TimeSpelling> spelling = spelling_of(text);
  if (!spelling || spelling->doubt == month_or_year || spelling->doubt == day_or_year) return {};
  if (spelling->doubt == none) return parse_by_pattern(text, spelling->pattern, spelling->offset);
  std::optional<Time> day_first = parse_by_pattern(text, spelling->with("dm"), spelling->offset);
  std::optional<Time> month_first = parse_by_pattern(text, spelling->with("md"), spelling->offset);
  if (format == "month_first") return month_first;
  if (format == "day_first" || spelling->doubt == order_with_dots) return day_first;
  if (spelling->doubt == order_and_year) return {};
  if (day_first && month_first) {
    if (day_first->value != month_first->value) day_first->order = Time::Order::ambiguous;
    day_first->other_value = month_first->value;
  } else if (day_first) {
    day_first->order = Time::Order::day_first;
  } else if (month_first) {
    month_first->order = Time::Order::month_first;
  }
  return day_first ? day_first : month_first;
}

}  // namespace

bool is_time_format(const std::string& format) {
  return is_pattern(format) || format == "auto" || format == "day_first" || format == "month_first" ||
         format == "number" || format == "unix_seconds" || format == "unix_milliseconds";
}

std::optional<Time> parse_time(std::string_view text, const std::string& format) {
  if (format.find('%') != std::string::npos) return parse_by_pattern(text, format);
  const bool is_unix = format.starts_with("unix");
  const bool only_numbers = is_unix || format == "number";
  const bool may_be_date = text.size() == 8 && (text.starts_with("19") || text.starts_with("20")) &&
                           text.find_first_not_of("0123456789") == std::string_view::npos;
  if (may_be_date && !only_numbers) {
    if (const std::optional<Time> time = parse_by_pattern(text, "%Y%m%d")) return time;
  }
  if (text.find_first_of(":/ ") == std::string_view::npos) {
    std::string pointed(text);
    std::ranges::replace(pointed, ',', '.');
    if (const std::optional<double> number = parse_plain_number(pointed)) {
      const double value = format == "unix_milliseconds" ? *number / 1000 : *number;
      if (is_unix && std::abs(value) > last_date) return {};
      return Time{.value = value, .kind = is_unix ? Time::Kind::date_with_zone : Time::Kind::number};
    }
  }
  return only_numbers ? std::nullopt : parse_by_spelling(text, format);
}

std::vector<std::string> other_time_formats(std::string_view text) {
  std::vector<std::string> formats;
  if (parse_plain_number(text)) {
    // Any digits fit some of these loosely, so the text must be just what the pattern writes, in a recent year.
    for (const char* pattern :
         {"%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%d%H", "%Y%j", "%G%V", "%Y%q", "%y%m%d", "%Y.%m", "%m.%Y"}) {
      const std::optional<PatternMatch> match = read_by_pattern(text, pattern);
      if (match && year_of(match->local) >= 1900 && year_of(match->local) < 2100 &&
          write_by_pattern(match->local, pattern, *match) == text)
        formats.emplace_back(pattern);
    }
    return formats;
  }
  using enum TimeSpelling::Doubt;
  const std::optional<TimeSpelling> spelling = spelling_of(text);
  if (!spelling) return {};
  if (spelling->doubt == order_and_year) formats = {"day_first", "month_first", spelling->with("ymd")};
  if (spelling->doubt == order_with_dots) formats = {"month_first"};
  if (spelling->doubt == month_or_year) formats = {spelling->with("my"), spelling->with("ym")};
  if (spelling->doubt == day_or_year) formats = {spelling->pattern};
  std::erase_if(formats, [&](const std::string& format) { return !parse_time(text, format); });
  return formats;
}

std::optional<double> month_of_number(double number) {
  if (number < 170001 || number > 219912 || number != std::floor(number)) return {};
  const date::year_month_day day = date::year(static_cast<int>(number) / 100) / (static_cast<int>(number) % 100) / 1;
  return day.ok() ? std::optional(seconds_of(day)) : std::nullopt;
}

double years_later(double time, int years) {
  const date::year_month_day day = day_of(time);
  return time - seconds_of(day) + seconds_of(day + date::years(years));
}

int year_of(double time) { return static_cast<int>(date::year_month_day(day_of(time)).year()); }

std::vector<std::string> calendar_cycles() { return {"hour", "day", "week", "month", "year"}; }

double calendar_angle(double time, int cycle) {
  constexpr double turn = 2 * std::numbers::pi;
  constexpr std::array<double, 3> periods{3600, day_seconds, 7 * day_seconds};
  // 1970 began three days after a Monday.
  if (cycle < std::ssize(periods)) return turn * std::fmod(time + 3 * day_seconds, periods[cycle]) / periods[cycle];
  const date::year_month_day day = day_of(time);
  const bool of_month = cycle == std::ssize(periods);
  const date::year_month first = day.year() / (of_month ? day.month() : date::January);
  const double begin = seconds_of(first / 1);
  return turn * (time - begin) / (seconds_of((first + date::months(of_month ? 1 : 12)) / 1) - begin);
}

}  // namespace gyre
