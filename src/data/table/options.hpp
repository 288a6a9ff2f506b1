#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "data/table/cells.hpp"
#include "data/table/csv_file.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// The options of the "csv" reader.
struct TableOptions {
  using Names = std::vector<std::string>;

  explicit TableOptions(const Options& source);

  bool is_category(const std::string& name) const;
  bool is_embedded(const std::string& name) const;
  /// The fewest rows in a window.
  std::int64_t least_steps() const { return min_steps.value_or(steps); }
  /// Whether the label is found in a file's path.
  bool label_in_path() const { return label == "folder" || label.find("{label}") != std::string::npos; }
  /// The column by whose values the data is split, or empty.
  std::string group() const { return split_by == "time" || split_by == "rows" || split_by == "series" ? "" : split_by; }
  /// Of a wide table's values.
  std::string value_name() const { return targets.empty() ? "value" : targets[0]; }
  /// Every column that an option names.
  Names named_columns() const;

  Options options;
  /// Of train, valid and test.
  std::array<Names, 3> patterns;
  /// Each goes on from the training files and those before it.
  Names continued_by;
  Options split;
  /// Where valid and test begin, and where the data ends: null, a share, a row or a time.
  std::array<Json, 3> cuts;
  /// Which fold of a backtest this is, from 1, and of how many. Empty outside one.
  std::vector<std::int64_t> fold;
  std::string split_by;
  /// Whether `split_by` is only the default.
  bool split_by_default = true;

  /// Whether each row of a file is a series.
  bool is_wide = false;
  CsvDialect dialect;
  MissingMarks missing_marks;
  std::string decimal;
  Names time;
  std::string time_format;
  Names series;
  Names inputs;
  Names known;
  Names statics;
  Names calendar;
  Names targets;
  std::string label;
  Names categories;
  /// These are among the `categories` too.
  Names embedded;
  /// Empty for none.
  std::string transform;

  /// 0 for whole series.
  std::int64_t steps = 0;
  std::int64_t horizon = 0;
  std::optional<std::int64_t> min_steps;
  std::optional<std::int64_t> season;
  std::optional<std::int64_t> stride;
  std::optional<bool> continues;
  bool last_row_only = false;
  bool carry_state = false;
  std::string missing;
  std::string gaps;
  std::int64_t holidays = 0;
  std::string duplicates;
  std::string scale;
  std::int64_t batch_size = 0;
  bool shuffle = true;

 private:
  void read_split();
  void check() const;
};

}  // namespace gyre
