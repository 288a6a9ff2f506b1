#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/guess/draft.hpp"

namespace gyre {

/// What the cells of a table's column look like.
struct ColumnSurvey {
  std::string name;
  /// A hash of each cell.
  std::vector<std::size_t> cells;
  /// The cells of each kind; all but `missing` are among `present`.
  std::size_t missing = 0, present = 0, numbers = 0, whole_numbers = 0, dates = 0, clock_times = 0, sounds = 0;
  std::size_t spaces = 0;
  std::size_t different = 0;
  /// The rows whose cell differs from the one above, and those where it is larger by 1.
  std::size_t changes = 0, increments = 0;
  double first_number = 0;

  /// A few odd cells, as in a row of totals, are left for the reader to point out.
  bool is_mostly(std::size_t count) const { return 5 * count > 4 * present; }
  bool is_numeric() const { return is_mostly(numbers); }
  /// Whether the name, in lower case, is one of these.
  bool is_named(std::initializer_list<std::string_view> names) const;
};

struct TableSurvey {
  /// Throws `InputError` if the file is no table.
  TableSurvey(const std::string& path, const Json& given);

  std::size_t rows() const { return columns.at(0).cells.size(); }

  std::vector<ColumnSurvey> columns;
  /// If not, the columns are named column_1, column_2 and so on.
  bool has_header = true;
};

bool names_sound(std::string_view path);

/// For the "csv" reader. `several_files` are series of their own, like the one surveyed.
void draft_table(const TableSurvey& survey, const Json& given, bool several_files, Draft& draft);

}  // namespace gyre
