#include "data/time/pattern.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "data/time/days.hpp"

namespace gyre {
namespace {

/// The codes that stand for a number, and the digits of each.
constexpr std::string_view number_codes = "YmdHMSyIjGgVUWuwqC";
constexpr std::string_view number_digits = "422222223422221112";
constexpr std::string_view word_codes = "bBaApPzZfo";

/// The position among `number_codes`, or -1.
int field_of_code(char code) {
  static constexpr auto fields = [] {
    std::array<int, 256> all{};
    all.fill(-1);
    for (int i = 0; i < std::ssize(number_codes); ++i) all[number_codes[i]] = i;
    return all;
  }();
  return fields[static_cast<unsigned char>(code)];
}

std::string_view expansion_of(char code) {
  static constexpr std::array<std::pair<char, std::string_view>, 14> short_forms{{{'F', "%Y-%m-%d"},
                                                                                  {'T', "%H:%M:%S"},
                                                                                  {'X', "%H:%M:%S"},
                                                                                  {'R', "%H:%M"},
                                                                                  {'D', "%m/%d/%y"},
                                                                                  {'x', "%m/%d/%y"},
                                                                                  {'r', "%I:%M:%S %p"},
                                                                                  {'c', "%a %b %d %H:%M:%S %Y"},
                                                                                  {'e', "%d"},
                                                                                  {'k', "%H"},
                                                                                  {'l', "%I"},
                                                                                  {'h', "%b"},
                                                                                  {'n', " "},
                                                                                  {'t', " "}}};
  for (const auto& [letter, pattern] : short_forms) {
    if (letter == code) return pattern;
  }
  return {};
}

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }

/// Calls `literal(character)` and `code(letter, width)` as long as they return true. A width that is not given is 0.
template <class Literal, class Code>
bool walk_pattern(std::string_view pattern, const Literal& literal, const Code& code) {
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%') {
      if (!literal(pattern[i])) return false;
      continue;
    }
    if (i + 1 < pattern.size() && field_of_code(pattern[i + 1]) >= 0) {
      if (!code(pattern[++i], 0)) return false;
      continue;
    }
    int width = 0;
    // Flags for padding and for a locale's own forms change nothing here.
    for (++i; i < pattern.size() && std::string_view("0123456789-_#:EO").find(pattern[i]) != std::string_view::npos;
         ++i)
      width = is_decimal_digit(pattern[i]) ? pattern[i] - '0' : width;
    if (i == pattern.size()) return false;
    const std::string_view longer = expansion_of(pattern[i]);
    const bool taken = pattern[i] == '%' ? literal('%')
                       : longer.empty()  ? code(pattern[i], width)
                                         : walk_pattern(longer, literal, code);
    if (!taken) return false;
  }
  return true;
}

date::sys_days first_iso_monday(int year) {
  const date::sys_days fourth = date::year(year) / 1 / 4;
  return fourth - date::days(weekday_of(fourth));
}

double seconds_in(char code) { return code == 'S' ? 1 : code == 'M' ? 60 : 3600; }

class PatternReader {
 public:
  explicit PatternReader(std::string_view text) : text_(text) { numbers_.fill(-1); }

  std::optional<PatternMatch> read(std::string_view pattern) {
    seconds_have_fraction_ = pattern.find("%f") == std::string_view::npos;
    const bool fits = walk_pattern(
        pattern, [&](char c) { return take_literal(c); }, [&](char code, int width) { return take_code(code, width); });
    if (!fits || !text_.empty() || !add_clock() || !add_date()) return {};
    return match_;
  }

 private:
  /// -1 if the text does not give it.
  int& number(char code) { return numbers_[field_of_code(code)]; }
  int number_or(char code, int fallback) { return number(code) < 0 ? fallback : number(code); }
  bool at_digit(std::size_t i = 0) const { return i < text_.size() && is_decimal_digit(text_[i]); }

  bool take_literal(char c) {
    if (c == ' ') {
      text_.remove_prefix(std::min(text_.find_first_not_of(" \t"), text_.size()));
      return true;
    }
    if (!text_.starts_with(c)) return false;
    text_.remove_prefix(1);
    return true;
  }

  int take_digits(int most) {
    int value = at_digit() ? 0 : -1;
    for (; most > 0 && at_digit(); --most, text_.remove_prefix(1)) value = 10 * value + (text_[0] - '0');
    return value;
  }

  /// The position of the name that the text starts with, whole or cut to `least` letters or more; or -1.
  int take_name(std::span<const std::string_view> names, std::size_t least) {
    for (int i = 0; i < std::ssize(names); ++i) {
      if (const std::size_t letters = shared_letters(text_, names[i]); letters >= least) {
        text_.remove_prefix(letters);
        return i;
      }
    }
    return -1;
  }

  bool take_fraction() {
    for (double unit = last_unit_ / 10; at_digit(); unit /= 10, text_.remove_prefix(1), ++match_.fraction_digits)
      match_.local += unit * (text_[0] - '0');
    return match_.fraction_digits > 0;
  }

  bool take_offset() {
    const std::string_view from = text_;
    match_.offset = 0;
    if (!take_literal('Z')) {
      const int sign = take_literal('-') ? -1 : 1;
      if (sign > 0) take_literal('+');
      const int hours = take_digits(at_digit(2) && !at_digit(3) && at_digit(1) ? 1 : 2);
      const int minutes = take_literal(':') || at_digit() ? take_digits(2) : 0;
      if (hours < 0 || hours > 23 || minutes < 0 || minutes > 59) return false;
      match_.offset = sign * (hours * 3600 + minutes * 60);
    }
    match_.offset_text = from.substr(0, from.size() - text_.size());
    return true;
  }

  bool take_code(char code, int width) {
    if (const int field = field_of_code(code); field >= 0) {
      numbers_[field] = take_digits(width > 0 ? width : number_digits[field] - '0');
      if (code == 'H' || code == 'I' || code == 'M' || code == 'S') last_unit_ = seconds_in(code);
      if (code == 'S' && seconds_have_fraction_ && at_digit(1) && take_literal('.')) take_fraction();
      return numbers_[field] >= 0;
    }
    switch (code) {
      case 'b':
      case 'B':
        number('m') = 1 + take_name(month_names, 3);
        return number('m') > 0;
      case 'a':
      case 'A':
        number('u') = 1 + take_name(weekday_names, 3);
        return number('u') > 0;
      case 'p':
      case 'P':
        half_day_ = take_name(std::array<std::string_view, 2>{"AM", "PM"}, 2);
        return half_day_ >= 0;
      case 'o':
        return take_name(std::array<std::string_view, 4>{"st", "nd", "rd", "th"}, 2) >= 0;
      case 'f':
        return take_fraction();
      case 'z':
        return take_offset();
      case 'Z': {
        const std::size_t size = std::min(text_.find(' '), text_.size());
        text_.remove_prefix(size);
        return size > 0;
      }
      default:
        return false;
    }
  }

  bool add_clock() {
    int hour = number_or('I', number_or('H', 0));
    if (half_day_ >= 0 && (hour < 1 || hour > 12)) return false;
    if (half_day_ >= 0) hour = hour % 12 + 12 * half_day_;
    match_.local += hour * 3600.0 + number_or('M', 0) * 60.0 + number_or('S', 0);
    return match_.local <= day_seconds && number('M') < 60 && number('S') <= 60;
  }

  std::optional<date::sys_days> day_in(int year) {
    const int weekday = number('w') >= 0 ? (number('w') + 6) % 7 : number_or('u', 1) - 1;
    const date::sys_days new_year = date::year(year) / 1 / 1;
    if (weekday < 0 || weekday > 6 || number('w') > 6) return {};
    if (number('d') < 0 && number('j') >= 0) {
      const date::sys_days day = new_year + date::days(number('j') - 1);
      return date::year_month_day(day).year() == date::year(year) ? std::optional(day) : std::nullopt;
    }
    if (number('d') < 0 && number('V') >= 0) {
      const date::sys_days day = first_iso_monday(year) + date::days(7 * (number('V') - 1) + weekday);
      return number('V') > 0 && day < first_iso_monday(year + 1) ? std::optional(day) : std::nullopt;
    }
    if (const int week = std::max(number('U'), number('W')); number('d') < 0 && week >= 0) {
      // Week 1 begins on the year's first Sunday for %U, and on its first Monday for %W.
      const int first = number('U') >= 0 ? 6 : 0;
      const int within = number('u') < 0 && number('w') < 0 ? 0 : (weekday - first + 7) % 7;
      if (week > 53) return {};
      return new_year + date::days((first - weekday_of(new_year) + 7) % 7 + 7 * (week - 1) + within);
    }
    const int month = number_or('m', 3 * number_or('q', 1) - 2);
    if (month < 1 || month > 12 || number('d') > 31) return {};
    const date::year_month_day day = date::year(year) / month / number_or('d', 1);
    return day.ok() ? std::optional<date::sys_days>(day) : std::nullopt;
  }

  bool add_date() {
    int year = number_or('Y', number('G'));
    if (const int last_two = number_or('y', number('g')); year < 0 && last_two >= 0) {
      match_.has_short_year = number('C') < 0;
      // As POSIX reads two digits: 1969 to 2068.
      year = last_two + 100 * std::min(number_or('C', last_two < 69 ? 20 : 19), 100);
    }
    match_.has_date = year >= 0;
    if (!match_.has_date) return number('m') < 0 && number('d') < 0;
    const std::optional<date::sys_days> day = year <= 9999 ? day_in(year) : std::nullopt;
    if (day) match_.local += seconds_of(*day);
    return day.has_value();
  }

  std::string_view text_;
  std::array<int, number_codes.size()> numbers_{};
  /// 0 for AM and 1 for PM.
  int half_day_ = -1;
  double last_unit_ = 1;
  bool seconds_have_fraction_ = false;
  PatternMatch match_;
};

std::string padded(std::int64_t number, std::size_t digits) {
  const std::string text = std::to_string(number);
  return std::string(digits - std::min(digits, text.size()), '0') + text;
}

/// In the order of `number_codes`.
std::array<int, number_codes.size()> numbers_of_time(date::sys_days day, int seconds) {
  const date::year_month_day parts = day;
  const int year = static_cast<int>(parts.year());
  const int month = static_cast<int>(static_cast<unsigned>(parts.month()));
  const int weekday = weekday_of(day);
  const int days_before = (day - date::sys_days(parts.year() / 1 / 1)).count();
  // An ISO week belongs to the year of its Thursday.
  const int iso_year = static_cast<int>(date::year_month_day(day + date::days(3 - weekday)).year());
  return {year,
          month,
          static_cast<int>(static_cast<unsigned>(parts.day())),
          seconds / 3600,
          seconds / 60 % 60,
          seconds % 60,
          year % 100,
          (seconds / 3600 + 11) % 12 + 1,
          days_before + 1,
          iso_year,
          iso_year % 100,
          (day - first_iso_monday(iso_year)).count() / 7 + 1,
          (days_before + 7 - (weekday + 1) % 7) / 7,
          (days_before + 7 - weekday) / 7,
          weekday + 1,
          (weekday + 1) % 7,
          (month + 2) / 3,
          year / 100};
}

}  // namespace

std::size_t shared_letters(std::string_view text, std::string_view name) {
  constexpr char case_bit = 'a' - 'A';
  std::size_t count = 0;
  while (count < std::min(text.size(), name.size()) && (text[count] | case_bit) == (name[count] | case_bit)) ++count;
  return count;
}

bool is_pattern(std::string_view pattern) {
  std::string codes;
  const auto is_known = [&](char code, int /*width*/) {
    codes += code;
    return field_of_code(code) >= 0 || word_codes.find(code) != std::string_view::npos;
  };
  const auto has = [&](const char* some) { return codes.find_first_of(some) != std::string::npos; };
  return walk_pattern(
             pattern, [](char) { return true; }, is_known) &&
         (has("YyGg") || (has("HIMS") && !has("mdjVUWqbB")));
}

std::optional<PatternMatch> read_by_pattern(std::string_view text, std::string_view pattern) {
  return PatternReader(text).read(pattern);
}

std::string write_by_pattern(double local, std::string_view pattern, const PatternMatch& like) {
  constexpr std::int64_t million = 1'000'000;
  // Half a microsecond keeps a time just before midnight from being rounded up to 24:00.
  const date::sys_days day = day_of(local + 0.5 / million);
  const std::int64_t micro = std::max<std::int64_t>(std::llround((local - seconds_of(day)) * million), 0);
  const auto numbers = numbers_of_time(day, static_cast<int>(micro / million));
  const auto number = [&](char code) { return numbers[field_of_code(code)]; };
  std::string text;
  std::int64_t last_unit = 1;
  const auto write_code = [&](char code, int /*width*/) {
    if (const int field = field_of_code(code); field >= 0) {
      text += padded(numbers[field], number_digits[field] - '0');
      if (code == 'H' || code == 'I' || code == 'M' || code == 'S') last_unit = std::llround(seconds_in(code));
    } else if (code == 'b' || code == 'B') {
      text += month_names[number('m') - 1].substr(0, code == 'b' ? 3 : std::string_view::npos);
    } else if (code == 'a' || code == 'A') {
      text += weekday_names[weekday_of(day)].substr(0, code == 'a' ? 3 : std::string_view::npos);
    } else if (code == 'p' || code == 'P') {
      text += std::string_view(code == 'p' ? "AMPM" : "ampm").substr(number('H') < 12 ? 0 : 2, 2);
    } else if (code == 'o') {
      if (number('d') < 10 && text.ends_with(padded(number('d'), 2))) text.erase(text.size() - 2, 1);
      const int last_digit = number('d') / 10 == 1 ? 0 : number('d') % 10;
      text += std::string_view("thstndrd").substr(last_digit <= 3 ? 2 * last_digit : 0, 2);
    } else if (code == 'f') {
      std::string digits = padded(micro % (last_unit * million) / last_unit, 6);
      digits.resize(like.fraction_digits, '0');
      text += digits;
    } else if (code == 'z') {
      text += like.offset_text;
    }
    return true;
  };
  const auto write_literal = [&](char c) {
    text += c;
    return true;
  };
  walk_pattern(pattern, write_literal, write_code);
  return text;
}

}  // namespace gyre
