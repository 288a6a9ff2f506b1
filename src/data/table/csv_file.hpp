#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace gyre {

struct CsvDialect {
  std::string encoding = "UTF-8";
  /// Empty to find it out.
  std::string delimiter;
  /// The names, for a file with no header.
  std::vector<std::string> columns;
};

struct CsvHeader {
  std::vector<std::string> names;
  char delimiter = ',';
  std::int64_t line = 1;
};

/// Reads a file piece by piece. The header is the early row that has most of the `expected` names, or else the first
/// full one. Each later row that is not empty is handed on with its line, trimmed and as wide as the header. Errors of
/// `take_row` get the file and the line put before them.
void read_csv(const std::string& path, const CsvDialect& dialect, std::span<const std::string> expected,
              const std::function<void(const CsvHeader&)>& take_header,
              const std::function<void(std::span<const std::string>, std::int64_t)>& take_row);

}  // namespace gyre
