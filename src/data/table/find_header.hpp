#pragma once

#include <string_view>

#include "data/table/csv_file.hpp"

namespace gyre {

/// Whether a cell is a number or a time, as no name in a header is likely to be.
bool is_value(const std::string& cell);

struct FoundHeader {
  /// Without names if there are no rows.
  CsvHeader header;
  /// Of a header of several rows.
  std::int64_t last_line = 0;
};

/// `sample` is the start of a file.
FoundHeader find_header(std::string_view sample, const CsvDialect& dialect, std::span<const std::string> expected);

/// For a file whose rows may differ in width: the delimiter that makes the most cells.
char find_delimiter(std::string_view sample, const CsvDialect& dialect);

}  // namespace gyre
