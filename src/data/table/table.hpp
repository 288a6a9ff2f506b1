#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/signature/details.hpp"
#include "data/table/options.hpp"
#include "data/table/times.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// The wanted columns of some files, series after series, each in order of time.
struct DataTable {
  struct Column {
    std::string name;
    bool is_text = false;
    /// Whether it is taken as missing throughout, as are the targets of a prediction.
    bool unread = false;
    /// NaN is missing. For text, positions in `texts`.
    std::vector<double> values;
    std::vector<std::string> texts;
  };

  struct Series {
    std::string name;
    std::size_t file = 0;
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  std::int64_t rows() const { return std::ssize(lines); }
  const Column& column(const std::string& name) const;
  /// The file and the line.
  std::string location(const Series& of, std::int64_t row) const;
  /// Keeps these rows, in this order. The series are left to the caller.
  void select_rows(const std::vector<std::uint32_t>& kept);

  std::vector<std::string> paths;
  std::vector<Column> columns;
  std::vector<Series> series;
  /// Empty without a time column.
  std::vector<double> times;
  std::vector<std::uint32_t> lines;
  Clock clock;
  TableNotation notation;
};

/// `choose` is given the header of the first file, and names the columns to read.
DataTable read_table(
    std::vector<std::string> paths, const TableOptions& options, TableNotation notation,
    const std::function<std::vector<DataTable::Column>(const std::vector<std::string>& header)>& choose);

}  // namespace gyre
