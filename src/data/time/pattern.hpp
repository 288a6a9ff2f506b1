#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

// Times by patterns such as "%d.%m.%Y %H:%M", with the codes of strftime in the C locale and three more: %f is a
// fraction of the unit before it, %q a quarter, and %o the "th" of "15th". The libraries' parsers lack these, and
// refuse a time that has no day.
namespace gyre {

inline constexpr std::array<std::string_view, 12> month_names{"January",   "February", "March",    "April",
                                                              "May",       "June",     "July",     "August",
                                                              "September", "October",  "November", "December"};
inline constexpr std::array<std::string_view, 7> weekday_names{"Monday", "Tuesday",  "Wednesday", "Thursday",
                                                               "Friday", "Saturday", "Sunday"};

/// How many letters at the start of `text` are those of `name`, in either case.
std::size_t shared_letters(std::string_view text, std::string_view name);

struct PatternMatch {
  /// Seconds since 1970 on the clock that the text shows. A month or a week is its first day.
  double local = 0;
  /// Seconds east of UTC.
  std::optional<int> offset;
  /// If not, the text is a time of day alone.
  bool has_date = false;
  bool has_short_year = false;
  /// What stood for %z, within the text.
  std::string_view offset_text;
  int fraction_digits = 0;
};

/// Whether all its codes are known, and any date in it has a year.
bool is_pattern(std::string_view pattern);
std::optional<PatternMatch> read_by_pattern(std::string_view text, std::string_view pattern);
/// The offset is copied from `like`, and the fraction has as many digits.
std::string write_by_pattern(double local, std::string_view pattern, const PatternMatch& like);

}  // namespace gyre
