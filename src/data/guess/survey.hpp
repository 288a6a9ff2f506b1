#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "data/guess/draft.hpp"

namespace gyre {

/// What the cells of a table's column look like.
struct ColumnSurvey {
  /// A "time_format" other than "auto", and how the cells fare under it.
  struct Reading {
    std::string format;
    std::size_t cells = 0;
    /// The rows whose time differs from the one above, and those of them where it is by less than a year.
    std::size_t changes = 0, short_changes = 0;
    double last = 0;
  };

  std::string name;
  bool is_unnamed = false;
  /// A hash of each cell.
  std::vector<std::size_t> cells;
  /// The cells of each kind; all but `missing` are among `present`.
  std::size_t missing = 0, present = 0, numbers = 0, whole_numbers = 0, dates = 0, clock_times = 0, sounds = 0;
  /// Among `missing`: the empty ones, and words such as NA that are missing among text too.
  std::size_t blanks = 0, missing_words = 0;
  /// Among `whole_numbers`: those like 20240315 or 202403.
  std::size_t compact_dates = 0;
  /// Among `dates`: those that only a `Reading` can read.
  std::size_t unclear_dates = 0;
  /// Other text: that which starts like an amount, as "12 kg", and that which is shaped like a time, as "Week 3, 2024".
  std::size_t like_amounts = 0, like_times = 0;
  std::size_t spaces = 0;
  std::size_t different = 0;
  /// The rows whose cell differs from the one above; those whose number is larger by 1, larger or smaller; and those
  /// where it changes by as much as it first did.
  std::size_t changes = 0, increments = 0, rises = 0, falls = 0, even_steps = 0;
  double first_number = 0, last_number = 0, first_step = 0, least = 0, greatest = 0;
  /// The first cell that is present, and the first that is no number.
  std::string first_cell, first_text;
  /// Cells without a letter or a digit, such as ".", which count as missing.
  std::set<std::string> marks;
  std::vector<Reading> readings;

  /// A few odd cells, as in a row of totals, are left for the reader to point out.
  bool is_mostly(std::size_t count) const { return 5 * count > 4 * present; }
  bool is_numeric() const { return is_mostly(numbers); }
  bool is_whole() const { return is_numeric() && whole_numbers == numbers; }
  /// Whether the name, in lower case, is one of these.
  bool is_named(std::initializer_list<std::string_view> names) const;
  /// Whether one of the name's words is, as "date" is of "OrderDate" and "date_utc".
  bool has_word(std::initializer_list<std::string_view> words) const;
};

struct TableSurvey {
  /// Throws `InputError` if the file is no table.
  TableSurvey(std::string file, const Json& given);

  std::size_t rows() const { return columns.at(0).cells.size(); }

  std::string path;
  std::vector<ColumnSurvey> columns;
  char delimiter = ',';
  /// If not, the columns are named column_1, column_2 and so on.
  bool has_header = true;
  /// Whether the names are 0, 1, 2 and so on, as pandas writes them.
  bool is_numbered = false;
  /// The first rows, as long as they hold no number or time, with their lines.
  std::vector<std::pair<std::int64_t, std::vector<std::string>>> rows_of_words;
};

bool names_sound(std::string_view path);

/// For the "csv" reader. `several_files` are series of their own, like the one surveyed.
void draft_table(const TableSurvey& survey, const Json& given, bool several_files, Draft& draft);

/// Whether the file has a series in each row, which `draft` then describes.
bool draft_wide_table(const std::string& path, const Json& given, Draft& draft);

/// For series of so many rows.
Draft::Entry window_for(std::size_t rows);

}  // namespace gyre
