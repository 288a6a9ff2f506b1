#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/signature/details.hpp"
#include "data/storage/large_vector.hpp"
#include "data/table/options.hpp"
#include "data/time/calendar.hpp"
#include "data/time/style.hpp"
#include "data/warn.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// How often something occurs in a table, and where it first does.
struct Occurrences {
  std::int64_t count = 0;
  std::string first;
};

/// The wanted columns of some files, series after series, each in order of time.
struct DataTable {
  struct Column {
    std::string name;
    bool is_text = false;
    /// Whether it is taken as missing throughout, as are the targets of a prediction.
    bool unread = false;
    /// NaN is missing. For text, positions in `texts`.
    LargeVector<double> values;
    std::vector<std::string> texts;
  };

  struct Series {
    std::string name;
    std::size_t file = 0;
    std::int64_t begin = 0;
    std::int64_t end = 0;
    /// Its cells in the "series" columns, which `name` joins.
    std::vector<std::string> keys;
    /// A position in `calendars`.
    std::size_t calendar = 0;
  };

  std::int64_t rows() const { return std::ssize(lines); }
  const Column& column(const std::string& name) const;
  /// The file and the line.
  std::string location(const Series& of, std::int64_t row) const;
  /// Whether the times are dates or times of day, and not plain numbers.
  bool has_dates() const { return !styles.empty() && styles[0].kind != Time::Kind::number; }
  Moment moment(std::int64_t row) const { return {times[row], offsets.empty() ? 0 : 60 * offsets[row]}; }
  /// As its file writes times: that of a row, or of the one that the series' calendar puts `ahead` rows later.
  std::string time_text(const Series& of, std::int64_t row, std::int64_t ahead = 0) const;
  /// Keeps these rows, in this order. The series are left to the caller.
  void select_rows(const LargeVector<std::uint32_t>& kept);

  std::vector<std::string> paths;
  std::vector<Column> columns;
  std::vector<Series> series;
  /// Empty without a time column.
  LargeVector<double> times;
  /// In minutes east of UTC. Empty unless the times have zones.
  LargeVector<std::int16_t> offsets;
  LargeVector<std::uint32_t> lines;
  /// For each row, a position in `paths`. Empty unless series go on from one file to another.
  LargeVector<std::uint32_t> files;
  /// For each file, if there are times.
  std::vector<TimeStyle> styles;
  /// The usual time between two rows of these files.
  double step = 1;
  /// Set by `find_calendars`; the commonest first.
  std::vector<Calendar> calendars;
  TableNotation notation;

  /// With those that were dropped since.
  std::int64_t rows_read = 0;
  /// Lines that hold no data, such as titles.
  Occurrences notes;
  std::vector<std::string> unused_columns;
};

struct TableRequest {
  /// How the model's training files were written.
  TableNotation notation;
  /// Whether times that are all like 202403 are months, and not plain numbers.
  bool may_be_months = true;
  /// Is given the header of the first file, and names the columns to read.
  std::function<std::vector<DataTable::Column>(const std::vector<std::string>& header)> choose;
  Warn warn;
};

DataTable read_table(std::vector<std::string> paths, const TableOptions& options, const TableRequest& request);

/// Turns the series, which are whole files so far, into one for each name in the series columns, in order of time and
/// without duplicates.
void sort_into_series(DataTable& table, const TableOptions& options, const Warn& warn);

/// `step` and `known` are those of the model's training table, if there is one.
void find_calendars(DataTable& table, double step, std::vector<CalendarRule> known);

}  // namespace gyre
