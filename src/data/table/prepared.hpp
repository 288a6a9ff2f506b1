#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/signature/details.hpp"
#include "data/table/table.hpp"

namespace gyre {

/// Which split each row of a table belongs to: a `SplitFiles::Part`, or `no_part` for a row that is left out.
using RowParts = LargeVector<std::uint8_t>;
constexpr std::uint8_t no_part = 3;

RowParts split_rows(const DataTable& table, const TableOptions& options);

/// All that a model keeps of its training table.
struct TableFit : TableDetails {
  CalendarDetails calendars;

  static TableFit read(const Signature& signature) {
    return {TableDetails::read(signature), CalendarDetails::read(signature)};
  }
};

void transfer(Archive& archive, TableFit& fit);

/// A table whose text has the fitted positions, and whose missing inputs are dealt with.
struct PreparedTable {
  /// An unbroken run of rows, which a window may span. A gap in time, a dropped row or a change of label ends it. Rows
  /// from `inputs_end` on hold only what is known in advance.
  struct Run {
    std::size_t series = 0;
    std::int64_t begin = 0;
    std::int64_t inputs_end = 0;
    std::int64_t end = 0;
  };

  PreparedTable() = default;
  PreparedTable(DataTable from, RowParts row_parts, const TableOptions& options, TableFit fitted,
                const DataContext& context);

  /// An input column with nothing missing.
  const LargeVector<double>& filled(const std::string& name) const;

  /// A row's number in its series, from 0, with dropped rows counted.
  std::int64_t position(const DataTable::Series& series, std::int64_t row) const {
    return positions_.empty() ? row - series.begin : positions_[row];
  }

  DataTable table;
  RowParts parts;
  TableFit fit;
  LargeVector<Run> runs;
  Occurrences gaps;
  Occurrences holidays;
  /// The missing values of each column, and the rows in no part. They are kept so that start-up reads no row.
  std::vector<std::int64_t> missing_counts;
  std::int64_t unused_rows = 0;

 private:
  friend void transfer(Archive& archive, PreparedTable& data);

  void adopt_calendars(const DataContext& context);
  void encode_texts(const TableOptions& options, const DataContext& context);
  /// Where a series' observations end. To forecast, a file may go on with rows that hold only what is known in advance.
  std::int64_t inputs_end(const DataTable::Series& series, const TableOptions& options) const;
  /// Returns the rows that are to be dropped.
  std::vector<bool> find_missing(const TableOptions& options) const;
  /// For each row, whether a gap in time comes before it.
  std::vector<bool> find_gaps(const TableOptions& options, const DataContext& context);
  void find_runs(const TableOptions& options, const std::vector<bool>& dropped, const DataContext& context);
  void fill(const TableOptions& options);

  std::map<std::string, LargeVector<double>> filled_;
  /// Empty unless rows were dropped.
  LargeVector<std::int64_t> positions_;
};

/// Gives each row of a series the one value that a static column has in it.
void spread_static_columns(DataTable& table, const TableOptions& options);

/// Throws for a target that the option "transform" is not defined for.
void require_transformable(const DataTable& table, const RowParts& parts, const TableOptions& options);

}  // namespace gyre
