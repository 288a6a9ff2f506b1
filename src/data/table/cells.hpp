#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

// What the text of one cell means. Nothing here depends on the locale.
namespace gyre {

std::string_view trimmed(std::string_view text);
/// Quick, since it knows only ASCII letters.
std::string ascii_lower_case(std::string_view text);
/// The position of `name`, or else of the first name that differs from it only in case; -1 if there is none.
int find_name(std::span<const std::string> names, std::string_view name);

/// Whether a trimmed cell is blank, or a word such as "NA".
bool is_missing(std::string_view cell);

struct Number {
  double value = 0;
  /// The decimal mark that the cell was read with, or 0 if it shows none.
  char mark = 0;
  /// As in "1,234", where the mark may as well group thousands.
  bool ambiguous = false;
};

/// A finite number with either decimal mark, whose thousands may be grouped.
std::optional<Number> parse_number(std::string_view cell);
/// A finite number with a decimal point and no grouping.
std::optional<double> parse_plain_number(std::string_view cell);

}  // namespace gyre
