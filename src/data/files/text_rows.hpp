#pragma once

#include <string>
#include <vector>

#include "gyre/core/options.hpp"

// Tables whose fields are free text, where a stray quote is part of the text.
namespace gyre {

struct Row {
  std::int64_t line = 0;
  std::vector<std::string> fields;
};

/// Without empty rows, and without the empty fields at the end of a row.
std::vector<Row> rows_of(std::string_view text, char separator, std::size_t limit = std::string_view::npos);

/// An option that gives a column by its name, or by its number from 1.
struct ColumnChoice {
  ColumnChoice(const Options& options, const std::string& key, std::string_view help);

  std::string option;
  /// In lower case. Empty unless it was given by name.
  std::string name;
  /// 0 unless it was given by number.
  std::size_t number = 0;
};

/// The position of the chosen column, or else of one with a usual name; `npos` if there is none.
std::size_t column_in(const Row& header, const ColumnChoice& choice, const std::vector<std::string>& usual);

}  // namespace gyre
