#include "data/time/style.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "data/table/cells.hpp"
#include "data/time/pattern.hpp"
#include "data/time/spelling.hpp"

namespace gyre {
namespace {

/// Calls `take(bit, position, size)` for each run of digits. The bit is 1 for the first run, then 2, 4 and so on.
template <class Take>
void for_each_number(std::string_view text, const Take& take) {
  std::uint32_t bit = 1;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = ++end) {
    while (end < text.size() && text[end] >= '0' && text[end] <= '9') ++end;
    if (end == begin) continue;
    take(bit, begin, end - begin);
    bit <<= 1U;
  }
}

std::string number_text(double number) {
  std::array<char, 32> digits{};
  const int precision = std::abs(number) < 1e15 ? 15 : 19;
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, precision).ptr};
}

std::string iso_text(Moment moment, bool has_zone, bool shows_midnight) {
  const double local = std::round(moment.local() * 1e6) / 1e6;
  std::string pattern = "%F";
  if (std::fmod(local, day_seconds) != 0 || shows_midnight || has_zone) pattern += " %T";
  if (local != std::floor(local)) pattern += ".%f";
  std::string text = write_by_pattern(local, pattern, {.fraction_digits = 6});
  if (!has_zone) return text;
  if (moment.offset == 0) return text + 'Z';
  return text + (moment.offset < 0 ? '-' : '+') + write_by_pattern(std::abs(moment.offset), "%R", {});
}

}  // namespace

void TimeStyle::note(std::string_view cell, int offset) {
  if (std::string& longest = samples_[offset]; cell.size() > longest.size()) longest = cell;
  for_each_number(cell, [&](std::uint32_t bit, std::size_t at, std::size_t size) {
    if (size == 1) unpadded_ |= bit;
    if (size == 2 && cell[at] == '0') padded_ |= bit;
  });
}

std::string TimeStyle::text(Moment moment) const {
  if (kind == Time::Kind::number) return number_text(moment.time);
  if (format.starts_with("unix") && !samples_.empty())
    return number_text(std::round(moment.time * 1e6) / (format == "unix_seconds" ? 1e6 : 1e3));
  const std::string own = like_the_file(moment);
  return own.empty() ? iso_text(moment, kind == Time::Kind::date_with_zone, shows_midnight) : own;
}

std::string TimeStyle::like_the_file(Moment moment) const {
  const auto found = samples_.find(moment.offset);
  if (found == samples_.end()) return {};
  const std::string& sample = found->second;
  std::string pattern = format;
  if (format.find('%') == std::string::npos) {
    const std::optional<TimeSpelling> spelling = spelling_of(sample);
    if (!spelling) return {};
    const bool swaps = format == "month_first" && spelling->doubt != TimeSpelling::Doubt::none;
    pattern = swaps ? spelling->with("md") : spelling->pattern;
  }
  const std::optional<PatternMatch> like = read_by_pattern(sample, pattern);
  if (!like) return {};
  std::string text = without_leading_zeros(write_by_pattern(moment.local(), pattern, *like));
  const auto is_small = [](char c) { return c >= 'a' && c <= 'z'; };
  if (std::ranges::none_of(sample, is_small)) {
    for (char& c : text) c = is_small(c) ? static_cast<char>(c - 'a' + 'A') : c;
  } else if (sample == ascii_lower_case(sample)) {
    text = ascii_lower_case(text);
  }

  // Reading it back shows whether anything was lost that the file does not leave out too: the century, or the date.
  const std::optional<PatternMatch> back = read_by_pattern(text, pattern);
  if (!back) return {};
  const bool is_old = back->has_short_year && year_of(moment.local()) < 1969;
  double error = (is_old ? years_later(back->local, -100) : back->local) - moment.local();
  if (!back->has_date) error = std::remainder(error, day_seconds);
  return std::abs(error) < 2e-6 ? text : "";
}

std::string TimeStyle::without_leading_zeros(std::string_view text) const {
  // A file from October to December does not show whether its months are padded, but its days or hours do.
  constexpr std::uint32_t first_two = 3;
  const bool starts_with_year = text.find_first_not_of("0123456789") == 4;
  const std::uint32_t unpadded = (unpadded_ | (unpadded_ != 0 && !starts_with_year ? first_two : 0)) & ~padded_;
  std::string result(text);
  std::size_t removed = 0;
  for_each_number(text, [&](std::uint32_t bit, std::size_t at, std::size_t size) {
    if ((unpadded & bit) != 0 && size == 2 && text[at] == '0') result.erase(at - removed++, 1);
  });
  return result;
}

}  // namespace gyre
