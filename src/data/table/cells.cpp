#include "data/table/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/messages/message.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

constexpr std::size_t none = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 128; });
}

bool looks_grouped(std::string_view text, char mark) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const std::size_t first = text.find(mark);
  if (first == 0 || first > 3 || text[0] == '0' || (text.size() - first) % 4 != 0) return false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (i >= first && (i - first) % 4 == 0 ? text[i] != mark : !is_digit(text[i])) return false;
  }
  return true;
}

std::optional<Number> parse_written_number(std::string text) {
  using Spelling = std::pair<std::string_view, std::string_view>;
  for (const auto& [from, to] :
       {Spelling{"\u2212", "-"}, {"\u00A0", " "}, {"\u202F", " "}, {"\u2019", " "}, {"'", " "}}) {
    for (std::size_t at = 0; (at = text.find(from, at)) != none;) text.replace(at, from.size(), to);
  }
  // As accountants write negative numbers.
  if (text.starts_with('(') && text.ends_with(')')) text = '-' + text.substr(1, text.size() - 2);
  if (text.size() > 1 && text.ends_with('-')) text = '-' + text.substr(0, text.size() - 1);
  Number number;
  std::size_t point = text.find_last_of(".,");
  if (point != none) number.mark = text[point];
  if (point != none && text.find(number.mark) != point) {
    number.mark = number.mark == '.' ? ',' : '.';
    point = none;
  }
  std::string whole = text.substr(0, point);
  if (const std::size_t group = whole.find_first_of("., "); group != none) {
    const char separator = whole[group];
    if (!looks_grouped(whole, separator)) return {};
    std::erase(whole, separator);
  } else {
    number.ambiguous = point != none && looks_grouped(text, number.mark);
  }
  const std::optional<double> value = parse_plain_number(point == none ? whole : whole + '.' + text.substr(point + 1));
  if (!value) return {};
  number.value = *value;
  return number;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view hard_space = "\u00A0";
  for (std::size_t before = none; before != text.size();) {
    before = text.size();
    while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
    while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
    if (text.starts_with(hard_space)) text.remove_prefix(hard_space.size());
    if (text.ends_with(hard_space)) text.remove_suffix(hard_space.size());
  }
  return text;
}

std::string ascii_lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

std::string folded(std::string_view text) { return is_ascii(text) ? ascii_lower_case(text) : lower_case(text); }

int find_name(std::span<const std::string> names, std::string_view name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    const std::string wanted = folded(name);
    found = std::ranges::find_if(names, [&](const std::string& other) {
      return (other.size() == wanted.size() || !is_ascii(other)) && folded(other) == wanted;
    });
  }
  return found == names.end() ? -1 : static_cast<int>(found - names.begin());
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 11> words{"",     "na", "n/a", "nan",  "-nan", "null",
                                                   "none", "?",  "-",   "#n/a", "<na>"};
  return cell.size() <= 4 && std::ranges::find(words, ascii_lower_case(cell)) != words.end();
}

MissingMarks::MissingMarks(const Options& options) {
  const Json given = options.get("missing_marks", Json(),
                                 R"(What stands for a missing value, such as [".", -999]. NA and the like still do )"
                                 "among numbers, but in columns of text they then are values.");
  if (given.is_null()) return;
  given_.emplace();
  for (const Json& mark : given.is_array() ? given.items() : std::vector{given}) {
    if (!mark.is_string() && !mark.is_number()) options.fail("missing_marks", "expected texts or numbers");
    given_->push_back(mark.is_string() ? mark.as_string() : mark.dump());
    if (const std::optional<double> number = parse_plain_number(given_->back())) numbers_.push_back(*number);
  }
}

bool MissingMarks::is_given(std::string_view cell) const { return given_ && std::ranges::count(*given_, cell) > 0; }

bool MissingMarks::stands_for_missing(double value) const { return std::ranges::count(numbers_, value) > 0; }

bool MissingMarks::among_text(std::string_view cell) const {
  if (given_) return cell.empty() || is_given(cell);
  // As a category, "none" is a value like any other.
  return is_missing(cell) && ascii_lower_case(cell) != "none";
}

std::string MissingMarks::remedy_for(const std::string& cell) const {
  std::vector<std::string> marks = given_.value_or(std::vector<std::string>());
  marks.push_back(cell);
  return message(R"(if it stands for a missing value, set "missing_marks" to )", Json(marks).dump());
}

std::string_view without_zero_fraction(std::string_view cell) {
  const std::size_t mark = cell.find_first_not_of("-0123456789");
  const bool has_one = mark != none && mark > 0 && (cell.substr(mark) == ".0" || cell.substr(mark) == ",0");
  return has_one ? cell.substr(0, mark) : cell;
}

std::optional<double> parse_plain_number(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (error != std::errc() || end != cell.data() + cell.size() || !std::isfinite(value)) return {};
  return value;
}

std::optional<Number> parse_number(std::string_view cell) {
  constexpr std::size_t longest = 400;
  if (const std::optional<double> value = parse_plain_number(cell)) {
    const bool has_point = cell.find('.') != none;
    return Number{*value, has_point ? '.' : '\0', has_point && looks_grouped(cell, '.')};
  }
  return cell.size() > longest ? std::nullopt : parse_written_number(std::string(cell));
}

std::optional<Number> parse_amount(std::string_view cell) {
  if (std::optional<Number> number = parse_number(cell)) return number;
  // Some loggers end each line with a semicolon, whatever their delimiter.
  if (cell.size() > 1 && cell.ends_with(';')) return parse_number(cell.substr(0, cell.size() - 1));
  for (const std::string_view unit : {"%", "US$", "R$", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪"}) {
    const std::size_t at = cell.find(unit);
    if (at == none) continue;
    // It stands before the digits or after them, and a sign or a bracket may come outside it.
    const std::string_view before = trimmed(cell.substr(0, at));
    const std::string_view after = trimmed(cell.substr(at + unit.size()));
    if (std::ranges::any_of(before, is_digit) && std::ranges::any_of(after, is_digit)) return {};
    std::optional<Number> number = parse_number(std::string(before).append(after));
    if (number) number->unit = unit;
    return number;
  }
  return {};
}

}  // namespace gyre
