// Goes through the text of a time once, and names each number and word by its place and its neighbours. Whether the
// numbers make a real date is left to the pattern's reader.

#include "data/time/spelling.hpp"

#include <algorithm>
#include <utility>

#include "data/table/cells.hpp"
#include "data/time/pattern.hpp"

namespace gyre {
namespace {

/// In hours east of UTC: the names in mail headers, and others that have one meaning.
constexpr std::array<std::pair<std::string_view, int>, 26> zone_names{
    {{"z", 0},    {"utc", 0},   {"gmt", 0},   {"est", -5},  {"edt", -4}, {"cst", -6}, {"cdt", -5},
     {"mst", -7}, {"mdt", -6},  {"pst", -8},  {"pdt", -7},  {"wet", 0},  {"west", 1}, {"bst", 1},
     {"cet", 1},  {"cest", 2},  {"eet", 2},   {"eest", 3},  {"msk", 3},  {"hkt", 8},  {"jst", 9},
     {"kst", 9},  {"aest", 10}, {"aedt", 11}, {"nzst", 12}, {"nzdt", 13}}};

/// "at", the M of 2024M03, and year, month and day in Chinese, Japanese and Korean.
constexpr std::array<std::string_view, 8> filler_words{"at", "m", "年", "月", "日", "년", "월", "일"};

class SpellingScanner {
 public:
  explicit SpellingScanner(std::string_view text) : text_(text) { result_.pattern.reserve(2 * text.size()); }

  std::optional<TimeSpelling> scan() {
    while (!text_.empty()) {
      if (!take_item()) return {};
    }
    if (!name_parts()) return {};
    return std::move(result_);
  }

 private:
  std::size_t digits_at(std::size_t at) const {
    std::size_t end = at;
    while (end < text_.size() && text_[end] >= '0' && text_[end] <= '9') ++end;
    return end - at;
  }
  /// How many digits follow, if one of the marks is next.
  std::size_t digits_after(std::string_view marks) const {
    return !text_.empty() && marks.find(text_[0]) != std::string_view::npos ? digits_at(1) : 0;
  }

  void take(std::size_t size, std::string_view codes) {
    result_.pattern += codes;
    text_.remove_prefix(size);
  }
  void copy(std::size_t size) { take(size, text_.substr(0, size)); }
  /// A mark and the digits after it.
  void take_field(std::string_view code) {
    copy(1);
    take(digits_at(0), code);
  }

  bool take_item() {
    if (const std::size_t digits = digits_at(0); digits > 0) return take_number(digits);
    if (has_clock_ && digits_after("+-") > 0) {
      take(1 + digits_at(1), "%z");
      if (digits_after(":") > 0) take(1 + digits_at(1), "");
      return true;
    }
    if (std::string_view(" -/.,").find(text_[0]) != std::string_view::npos) {
      dotted_ = dotted_ || (text_[0] == '.' && count_ == 1);
      copy(1);
      return true;
    }
    const std::size_t size = std::min(text_.find_first_of("0123456789 -+/.,"), text_.size());
    return size > 0 && take_word(ascii_lower_case(text_.substr(0, size)));
  }

  bool take_number(std::size_t digits) {
    if (digits >= 8 && count_ == 0 && !has_date_) {
      take(8, "%Y%m%d");
      has_date_ = true;
      return true;
    }
    if (text_.substr(digits).starts_with(':') || has_date_ || after_t_ || count_ == wanted_parts_)
      return !std::exchange(has_clock_, true) && take_clock(digits);
    result_.parts[count_] = result_.pattern.size() + 1;
    digits_[count_++] = digits;
    // 2024-075 is a day of the year.
    if (count_ == 2 && digits_[0] == 4 && digits == 3) wanted_parts_ = 2;
    take(digits, "%?");
    return true;
  }

  bool take_clock(std::size_t digits) {
    take(digits, digits == 6 ? "%H%M%S" : digits == 4 ? "%H%M" : "%H");
    bool has_seconds = digits == 6;
    if (digits <= 2 && digits_after("-") == 2 && text_.substr(3).starts_with('-')) {
      take_field("%M");
      take_field("%S");
      has_seconds = true;
    } else if (digits <= 2 && (digits_after(":") > 0 || digits_after(".") == 2)) {
      // In ISO 8601, 14:30.5 is half a minute later. Elsewhere, points part the numbers of a clock.
      const bool is_iso = after_t_ && text_[0] == ':';
      take_field("%M");
      has_seconds = digits_after(":") > 0 || (!is_iso && digits_after(".") == 2);
      if (has_seconds) take_field("%S");
    }
    if (digits_after(".,") == 0) return true;
    take_field("%f");
    // Without a T, 14:30.5 may be minutes and seconds.
    return has_seconds || after_t_;
  }

  bool take_word(const std::string& word) {
    const auto is_named = [&](std::string_view name) {
      return word.size() >= 3 && shared_letters(word, name) == word.size();
    };
    const auto* zone = std::ranges::find(zone_names, word, [](const auto& entry) { return entry.first; });
    if (word == "t" || zone != zone_names.end() || std::ranges::count(filler_words, word) > 0) {
      after_t_ = after_t_ || word == "t";
      if (zone != zone_names.end()) result_.offset = 3600 * zone->second;
      copy(word.size());
    } else if (word == "st" || word == "nd" || word == "rd" || word == "th") {
      take(2, "%o");
    } else if (word == "am" || word == "pm") {
      const std::size_t hour = result_.pattern.find("%H");
      if (hour == std::string::npos) return false;
      result_.pattern[hour + 1] = 'I';
      take(2, text_[1] == 'm' ? "%P" : "%p");
    } else if ((word == "q" || word == "w") && digits_at(1) > 0) {
      period_ = word[0];
      wanted_parts_ = 1;
      take_field(word == "q" ? "%q" : "%V");
      if (word == "w" && digits_after("-") == 1) take_field("%u");
    } else if (std::ranges::any_of(month_names, is_named)) {
      period_ = 'm';
      wanted_parts_ = 2;
      take(word.size(), word.size() == 3 || word == "sept" ? "%b" : "%B");
    } else if (std::ranges::any_of(weekday_names, is_named)) {
      take(word.size(), std::ranges::count(word, 'y') == 0 ? "%a" : "%A");
    } else {
      return false;
    }
    return count_ <= wanted_parts_;
  }

  /// Gives the date's numbers their codes.
  bool name_parts() {
    using enum TimeSpelling::Doubt;
    const auto are = [&](std::string_view codes, TimeSpelling::Doubt doubt) {
      for (std::size_t i = 0; i < codes.size(); ++i)
        result_.pattern[result_.parts[i]] = codes[i] == 'Y' && digits_[i] <= 2 ? 'y' : codes[i];
      result_.doubt = doubt;
      return true;
    };
    if (count_ == 0) return period_ == 0 && (has_date_ || has_clock_);
    const bool year_first = digits_[0] == 4;
    if (period_ == 'w') return year_first && are("G", none);
    if (period_ != 0 && count_ == 1) return are("Y", year_first ? none : day_or_year) && digits_[0] % 2 == 0;
    if (period_ != 0) return are(year_first ? "Yd" : "dY", none);
    if (count_ == 1) return false;
    if (year_first) return are(count_ == 3 ? "Ymd" : digits_[1] == 3 ? "Yj" : "Ym", none);
    if (count_ == 2) return are("mY", digits_[1] == 4 ? none : month_or_year);
    return are("dmY", dotted_ ? order_with_dots : digits_[2] == 4 ? order : order_and_year);
  }

  std::string_view text_;
  TimeSpelling result_;
  /// Of each of the date's numbers.
  std::array<std::size_t, 3> digits_{};
  int count_ = 0;
  int wanted_parts_ = 3;
  /// 'm', 'q' or 'w' if a month, a quarter or a week is named.
  char period_ = 0;
  bool dotted_ = false;
  /// Whether it came in one piece, as 20240315.
  bool has_date_ = false;
  bool has_clock_ = false;
  bool after_t_ = false;
};

}  // namespace

std::string TimeSpelling::with(std::string_view codes) const {
  std::string result = pattern;
  for (std::size_t i = 0; i < codes.size(); ++i) result[parts[i]] = codes[i];
  return result;
}

std::optional<TimeSpelling> spelling_of(std::string_view text) { return SpellingScanner(text).scan(); }

}  // namespace gyre
