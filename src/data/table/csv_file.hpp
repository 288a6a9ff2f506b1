#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "gyre/core/options.hpp"

namespace gyre {

/// The options that say how a file's text is laid out.
struct CsvDialect {
  CsvDialect() = default;
  explicit CsvDialect(const Options& options);

  /// Whether "skip_rows" names a line by its number from the top.
  bool skips(std::int64_t line) const;
  /// The end of a message about a bad row.
  std::string remedy_for(std::int64_t line) const;

  std::string encoding;
  /// Those to choose from, as `RowParser` takes them.
  std::string delimiters;
  /// The names, for a file with no header.
  std::vector<std::string> columns;
  std::int64_t header_rows = 1;
  /// Lines from 1, or rows from -1 for the last; sorted.
  std::vector<std::int64_t> skipped;
};

/// Some of a file's lines.
struct LineCount {
  std::int64_t count = 0;
  std::int64_t first = 0;

  void add(std::int64_t line) { first = count++ == 0 ? line : first; }
  explicit operator bool() const { return count > 0; }
};

/// The lines of a file that are neither its header nor handed on as rows.
struct SkippedLines {
  /// Titles, comments, the header once more, and what "skip_rows" names.
  LineCount notes;
  /// As those, but they look like data.
  LineCount data;
  /// Rows with no value, between others.
  LineCount empty;
};

struct CsvHeader {
  std::vector<std::string> names;
  char delimiter = ',';
  /// 0 if the names are not from the file.
  std::int64_t line = 1;

  /// -1 if there is none. A column without a name is "column_1" if it is the first, and so on.
  int find(const std::string& name) const;
  std::string name_of(std::size_t column) const;
};

using TakeHeader = std::function<void(const CsvHeader&)>;
using TakeRow = std::function<void(std::span<const std::string> cells, std::int64_t line)>;

/// Reads a file piece by piece. The header is the early row that has most of the `expected` names, or else the first
/// full one. Each later row that is not empty is handed on with its line, trimmed and as wide as the header. Errors of
/// `take_row` get the file and the line put before them.
SkippedLines read_csv(const std::string& path, const CsvDialect& dialect, std::span<const std::string> expected,
                      const TakeHeader& take_header, const TakeRow& take_row);

/// The same for a file whose rows may differ in width. `start` is given the delimiter, and the first row is like any
/// other.
SkippedLines read_ragged_csv(const std::string& path, const CsvDialect& dialect, const std::function<void(char)>& start,
                             const TakeRow& take_row);

}  // namespace gyre
