#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/options.hpp"

// What the text of one cell means. Nothing here depends on the locale.
namespace gyre {

std::string_view trimmed(std::string_view text);
/// Quick, since it knows only ASCII letters.
std::string ascii_lower_case(std::string_view text);
/// In lower case by Unicode's rules, and quick for ASCII.
std::string folded(std::string_view text);
/// The position of `name`, or else of the first name that differs from it only in case; -1 if there is none.
int find_name(std::span<const std::string> names, std::string_view name);

/// Whether a trimmed cell is blank, or a word such as "NA".
bool is_missing(std::string_view cell);

/// The option "missing_marks".
class MissingMarks {
 public:
  MissingMarks() = default;
  explicit MissingMarks(const Options& options);

  /// The usual words hold too, since they can be nothing else there.
  bool among_numbers(std::string_view cell) const { return is_given(cell) || is_missing(cell); }
  /// Whether a number, such as -999, is a mark.
  bool stands_for_missing(double value) const;
  bool among_text(std::string_view cell) const;
  /// The end of a message about a cell that may be one more mark.
  std::string remedy_for(const std::string& cell) const;

 private:
  bool is_given(std::string_view cell) const;

  std::optional<std::vector<std::string>> given_;
  std::vector<double> numbers_;
};

/// pandas writes whole numbers as 2024.0 once their column has a missing value.
std::string_view without_zero_fraction(std::string_view cell);

struct Number {
  double value = 0;
  /// The decimal mark that the cell was read with, or 0 if it shows none.
  char mark = 0;
  /// As in "1,234", where the mark may as well group thousands.
  bool ambiguous = false;
  /// The sign of a currency, or "%", if the cell has one.
  std::string_view unit{};
};

/// A finite number with either decimal mark, whose thousands may be grouped.
std::optional<Number> parse_number(std::string_view cell);
/// The same, perhaps with a unit, which does not change the value: "41%" is 41.
std::optional<Number> parse_amount(std::string_view cell);
/// A finite number with a decimal point and no grouping.
std::optional<double> parse_plain_number(std::string_view cell);

}  // namespace gyre
