#include "data/table/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "data/words.hpp"

namespace gyre {
namespace {

constexpr std::size_t none = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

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

int find_name(std::span<const std::string> names, std::string_view name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end()) found = std::ranges::find(names, lower_case(name), lower_case);
  return found == names.end() ? -1 : static_cast<int>(found - names.begin());
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 11> words{"",     "na", "n/a", "nan",  "-nan", "null",
                                                   "none", "?",  "-",   "#n/a", "<na>"};
  return cell.size() <= 4 && std::ranges::find(words, ascii_lower_case(cell)) != words.end();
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

}  // namespace gyre
