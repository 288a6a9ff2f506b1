#include "data/table/times.hpp"

#include <date/date.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numbers>
#include <sstream>
#include <utility>

#include "data/table/cells.hpp"

namespace gyre {
namespace {

/// The year 9999.
constexpr double last_date = 2.5e11;

date::sys_days day_of(double time) {
  return date::sys_days(date::days(static_cast<int>(std::floor(time / day_seconds))));
}
double seconds_of(date::sys_days day) { return day_seconds * day.time_since_epoch().count(); }

std::optional<double> seconds_of(int year, int month, int day) {
  if (year > 9999 || month > 12 || day > 31) return {};
  const date::year_month_day written = date::year(year) / month / day;
  return written.ok() ? std::optional(seconds_of(written)) : std::nullopt;
}

/// Takes the spellings of a date in one pass; trying patterns on a stream would be too slow for large files.
class DateScanner {
 public:
  explicit DateScanner(std::string_view text) : text_(text) {}

  std::optional<Time> scan(const std::string& format) {
    while (!text_.empty()) {
      if (!take_item()) return {};
    }
    if (twelve_hour_) {
      if (clock_[0] < 1 || clock_[0] > 12) return {};
      clock_[0] = clock_[0] % 12 + (afternoon_ ? 12 : 0);
    }
    const double seconds = clock_[0] * 3600.0 + clock_[1] * 60.0 + clock_[2] + fraction_;
    if (seconds > day_seconds || clock_[1] > 59 || clock_[2] > 60) return {};
    std::optional<Time> time = day(format);
    if (!time) return {};
    time->value += seconds - offset_;
    time->other_value += seconds - offset_;
    time->has_zone = has_zone_;
    return time;
  }

 private:
  struct Digits {
    int value = 0;
    std::ptrdiff_t count = 0;
  };

  bool at_digit(std::size_t i = 0) const { return i < text_.size() && text_[i] >= '0' && text_[i] <= '9'; }
  bool take(char c) {
    const bool found = text_.starts_with(c) && at_digit(1);
    if (found) text_.remove_prefix(1);
    return found;
  }
  Digits take_digits() {
    Digits digits;
    for (; at_digit() && digits.count < 8; ++digits.count, text_.remove_prefix(1))
      digits.value = 10 * digits.value + (text_[0] - '0');
    return digits;
  }

  bool take_item() {
    if (at_digit()) return take_number();
    if (has_clock_ && (text_[0] == '+' || text_[0] == '-') && at_digit(1)) return take_offset();
    if (std::string_view(" -/.,").find(text_[0]) != std::string_view::npos) {
      dotted_ = dotted_ || (text_[0] == '.' && count_ == 1);
      text_.remove_prefix(1);
      return true;
    }
    const std::size_t size = std::min(text_.find_first_of("0123456789 -+/.,"), text_.size());
    const std::string word = ascii_lower_case(text_.substr(0, size));
    text_.remove_prefix(size);
    return size > 0 && take_word(word);
  }

  bool take_number() {
    const Digits digits = take_digits();
    if (digits.count == 8 && count_ == 0) {
      parts_ = {{{digits.value / 10000, 4}, {digits.value / 100 % 100, 2}, {digits.value % 100, 2}}};
      count_ = 3;
      return true;
    }
    if (!text_.starts_with(':') && count_ < (month_ > 0 ? 2 : 3)) {
      parts_[count_++] = digits;
      return true;
    }
    if (std::exchange(has_clock_, true)) return false;
    if (digits.count == 6) {
      clock_ = {digits.value / 10000, digits.value / 100 % 100, digits.value % 100};
    } else if (digits.count == 4) {
      clock_ = {digits.value / 100, digits.value % 100, 0};
    } else {
      clock_[0] = digits.value;
      if (take(':') || take('.')) clock_[1] = take_digits().value;
      if (take(':') || take('.')) clock_[2] = take_digits().value;
    }
    if (take('.') || take(',')) {
      for (double unit = 0.1; at_digit(); text_.remove_prefix(1))
        fraction_ += std::exchange(unit, unit / 10) * (text_[0] - '0');
    }
    return true;
  }

  bool take_offset() {
    const double sign = text_[0] == '-' ? -1 : 1;
    text_.remove_prefix(1);
    const Digits digits = take_digits();
    const int hours = digits.count > 2 ? digits.value / 100 : digits.value;
    const int minutes = digits.count > 2 ? digits.value % 100 : take(':') ? take_digits().value : 0;
    offset_ = sign * (hours * 3600.0 + minutes * 60.0);
    has_zone_ = true;
    return hours < 24 && minutes < 60;
  }

  bool take_word(const std::string& word) {
    constexpr std::array<std::string_view, 19> names{"january",  "february", "march",    "april",     "may",
                                                     "june",     "july",     "august",   "september", "october",
                                                     "november", "december", "monday",   "tuesday",   "wednesday",
                                                     "thursday", "friday",   "saturday", "sunday"};
    if (word == "t" || word == "st" || word == "nd" || word == "rd" || word == "th" || word == "at") return true;
    if (word == "z" || word == "utc" || word == "gmt") {
      has_zone_ = true;
    } else if (word == "am" || word == "pm") {
      twelve_hour_ = true;
      afternoon_ = word == "pm";
    } else if (word == "q") {
      month_ = 3 * take_digits().value - 2;
      return month_ > 0;
    } else {
      const auto* name = std::ranges::find_if(names, [&](std::string_view full) { return full.starts_with(word); });
      if (word.size() < 3 || name == names.end()) return false;
      if (name - names.begin() < 12) month_ = static_cast<int>(name - names.begin()) + 1;
    }
    return true;
  }

  static int year_of(const Digits& digits) {
    if (digits.count > 2) return digits.value;
    // As POSIX reads two digits: 1969 to 2068.
    return digits.value + (digits.value < 69 ? 2000 : 1900);
  }

  std::optional<Time> day(const std::string& format) const {
    const auto on = [](const Digits& year, int month, int day) -> std::optional<Time> {
      const std::optional<double> seconds = seconds_of(year_of(year), month, day);
      return seconds ? std::optional(Time{*seconds}) : std::nullopt;
    };
    const auto& [a, b, c] = parts_;
    if (count_ == 0) return has_clock_ && month_ == 0 ? std::optional(Time{}) : std::nullopt;
    if (month_ > 0) {
      if (count_ == 1) return a.count == 4 ? on(a, month_, 1) : std::nullopt;
      return count_ > 2 ? std::nullopt : a.count == 4 ? on(a, month_, b.value) : on(b, month_, a.value);
    }
    if (count_ == 1) return {};
    if (a.count == 4) return on(a, b.value, count_ == 3 ? c.value : 1);
    if (count_ == 2) return b.count == 4 ? on(b, a.value, 1) : std::nullopt;
    std::optional<Time> day_first = on(c, b.value, a.value);
    std::optional<Time> month_first = on(c, a.value, b.value);
    if (format == "month_first") return month_first;
    if (format == "day_first" || dotted_) return day_first;
    // With a year of two digits, even the year's position is unsure.
    if (c.count != 4) return {};
    if (day_first && month_first) {
      if (a.value != b.value) day_first->order = Time::Order::ambiguous;
      day_first->other_value = month_first->value;
    } else if (day_first) {
      day_first->order = Time::Order::day_first;
    } else if (month_first) {
      month_first->order = Time::Order::month_first;
    }
    return day_first ? day_first : month_first;
  }

  std::string_view text_;
  std::array<Digits, 3> parts_{};
  int count_ = 0;
  int month_ = 0;
  std::array<int, 3> clock_{};
  double fraction_ = 0;
  double offset_ = 0;
  bool dotted_ = false;
  bool has_clock_ = false;
  bool has_zone_ = false;
  bool twelve_hour_ = false;
  bool afternoon_ = false;
};

std::optional<Time> parse_by_pattern(std::string_view text, const std::string& pattern) {
  std::istringstream in{std::string(text)};
  in.imbue(std::locale::classic());
  date::sys_time<std::chrono::microseconds> point;
  date::from_stream(in, pattern.c_str(), point);
  if (in.fail() || in.rdbuf()->in_avail() > 0) return {};
  return Time{.value = std::chrono::duration<double>(point.time_since_epoch()).count(),
              .has_zone = pattern.find('z') != std::string::npos};
}

std::string padded(std::int64_t number, std::size_t digits) {
  const std::string text = std::to_string(number);
  return std::string(digits - std::min(digits, text.size()), '0') + text;
}

}  // namespace

bool is_time_format(const std::string& format) {
  return format.find('%') != std::string::npos || format == "auto" || format == "day_first" ||
         format == "month_first" || format == "number" || format == "unix_seconds" || format == "unix_milliseconds";
}

std::optional<Time> parse_time(std::string_view text, const std::string& format) {
  if (format.find('%') != std::string::npos) return parse_by_pattern(text, format);
  const bool is_unix = format.starts_with("unix");
  const bool only_numbers = is_unix || format == "number";
  const bool may_be_date = text.size() == 8 && (text.starts_with("19") || text.starts_with("20")) &&
                           text.find_first_not_of("0123456789") == std::string_view::npos;
  if (may_be_date && !only_numbers) {
    if (const std::optional<Time> time = DateScanner(text).scan(format)) return time;
  }
  if (text.find_first_of(":/ ") == std::string_view::npos) {
    std::string pointed(text);
    std::ranges::replace(pointed, ',', '.');
    if (const std::optional<double> number = parse_plain_number(pointed)) {
      const double value = format == "unix_milliseconds" ? *number / 1000 : *number;
      if (is_unix && std::abs(value) > last_date) return {};
      return Time{.value = value, .is_date = is_unix, .has_zone = is_unix};
    }
  }
  return only_numbers ? std::nullopt : DateScanner(text).scan(format);
}

bool is_weekend(double time) { return date::weekday(day_of(time)).iso_encoding() > 5; }

bool Clock::is_gap(double time, double next) const { return next - after(time, 1) > step / 2; }

double Clock::after(double time, std::int64_t steps) const {
  constexpr double month_seconds = 30.44 * day_seconds;
  const double months = std::round(step / month_seconds);
  const bool monthly = is_date && months > 0 && std::abs(step - months * month_seconds) < 2 * day_seconds;
  if (only_weekdays) {
    for (; steps > 0; steps -= is_weekend(time) ? 0 : 1) time += day_seconds;
    return time;
  }
  if (!monthly) return time + static_cast<double>(steps) * step;
  const date::year_month_day from = day_of(time);
  const date::year_month to =
      from.year() / from.month() + date::months(static_cast<int>(months * static_cast<double>(steps)));
  const date::day last = (to / date::last).day();
  const bool at_end = from.day() == (from.year() / from.month() / date::last).day();
  return seconds_of(to / (at_end ? last : std::min(last, from.day()))) + time - seconds_of(from);
}

std::string Clock::text(double time) const {
  if (!is_date) {
    std::array<char, 32> digits{};
    const int precision = std::abs(time) < 1e15 ? 15 : 19;
    return {digits.data(),
            std::to_chars(digits.begin(), digits.end(), time, std::chars_format::general, precision).ptr};
  }
  time = std::round(time * 1e6) / 1e6;
  const date::year_month_day day = day_of(time);
  const std::int64_t micro = std::llround((time - seconds_of(day)) * 1e6);
  const std::int64_t seconds = micro / 1'000'000;
  std::string result = padded(static_cast<int>(day.year()), 4) + '-' + padded(static_cast<unsigned>(day.month()), 2) +
                       '-' + padded(static_cast<unsigned>(day.day()), 2);
  if (micro == 0 && step >= day_seconds && !has_zone) return result;
  result += ' ' + padded(seconds / 3600, 2) + ':' + padded(seconds / 60 % 60, 2) + ':' + padded(seconds % 60, 2);
  if (micro % 1'000'000 != 0) result += '.' + padded(micro % 1'000'000, 6);
  return has_zone ? result + 'Z' : result;
}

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
