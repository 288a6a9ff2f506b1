// From rows of text to a `DataTable`, with a column of doubles for each wanted column.
//
// A cell alone may be ambiguous: "1,234" may have a decimal comma, and "01/02/2020" (time_column.cpp) either order. It
// is stored under one reading, and its row is noted. At the end of the file, the cells that were unambiguous decide,
// and the noted rows are corrected. What neither the file nor an option decides is an error.

#include "data/table/table.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/table/cells.hpp"
#include "data/table/time_column.hpp"
#include "data/table/wide.hpp"

namespace gyre {
namespace {

using Cells = std::span<const std::string>;
using Codes = std::unordered_map<std::string, std::uint32_t>;

constexpr std::size_t max_texts = 1 << 24;
// The order of a column's `MarkEvidence`.
constexpr std::size_t point_mark = 0, comma_mark = 1;

/// What one column of a file shows of one decimal mark.
struct MarkEvidence {
  FirstCell sure;
  FirstCell ambiguous;
  std::vector<bool> ambiguous_rows;
};

/// The first cells of a column with a unit, and without one.
struct UnitEvidence {
  std::string_view unit;
  FirstCell with;
  FirstCell without;
};

/// Adds a file's rows to a table. What a cell leaves open is resolved by the whole file, in `finish`.
class FileReader {
 public:
  FileReader(DataTable& table, const TableOptions& options, const std::string& path, const CsvHeader& header,
             std::vector<Codes>& codes)
      : table_(table),
        options_(options),
        path_(path),
        codes_(codes),
        delimiter_(header.delimiter),
        first_row_(table.rows()),
        marks_(table.columns.size()),
        units_(table.columns.size()) {
    std::vector<bool> is_used(header.names.size());
    const auto position = [&](const std::string& name) {
      const int found = header.find(name);
      const std::string location = message(path, ':', std::max<std::int64_t>(header.line, 1));
      if (found < 0)
        fail<InputError>(location, ": there is no column ", in_quotes(name), "; ", suggestion(name, header.names));
      if (!header.names[found].empty() && std::ranges::count(header.names, header.names[found]) > 1) {
        fail<InputError>(location, ": two columns are named ", in_quotes(name),
                         R"(; rename one, or if the next row tells them apart, set "header_rows")");
      }
      is_used[found] = true;
      return found;
    };
    std::vector<int> time_positions;
    for (const std::string& name : options.time) time_positions.push_back(position(name));
    if (!time_positions.empty()) time_.emplace(table, options, path, time_positions);
    for (const DataTable::Column& column : table.columns) {
      positions_.push_back(column.unread ? -1 : position(column.name));
      holds_names_.push_back(std::ranges::count(options.series, column.name) > 0 || column.name == options.group());
      if (const int found = column.unread ? header.find(column.name) : -1; found >= 0) is_used[found] = true;
    }
    for (std::size_t i = 0; first_row_ == 0 && i < is_used.size(); ++i) {
      if (!is_used[i]) table.unused_columns.push_back(header.name_of(i));
    }
  }

  void add(Cells cells, std::int64_t line) {
    if (line >= std::numeric_limits<std::uint32_t>::max()) fail<InputError>("the file has too many lines");
    if (table_.rows() >= std::numeric_limits<std::uint32_t>::max()) fail<InputError>("the table has too many rows");
    if (time_) time_->add(cells, line);
    for (std::size_t i = 0; i < positions_.size(); ++i) {
      const double value =
          positions_[i] < 0 ? std::numeric_limits<double>::quiet_NaN() : value_of(i, cells[positions_[i]], line);
      table_.columns[i].values.push_back(value);
    }
    table_.lines.push_back(static_cast<std::uint32_t>(line));
  }

  void finish(bool may_be_months) {
    if (table_.rows() == first_row_) fail<InputError>(path_, ": holds no rows below its header");
    if (time_) time_->finish(may_be_months);
    resolve_numbers();
  }

 private:
  /// A cell of column `i` as it is stored: a number, the code of a text, or NaN if it is missing.
  double value_of(std::size_t i, const std::string& cell, std::int64_t line) {
    constexpr double missing = std::numeric_limits<double>::quiet_NaN();
    const DataTable::Column& column = table_.columns[i];
    if (!column.is_text) return number(i, cell, line);
    // As the name of a series, "NA" is Namibia.
    if (holds_names_[i] && column.name != options_.group()) return cell.empty() ? missing : code(i, cell);
    if (holds_names_[i] ? cell.empty() : options_.missing_marks.among_text(cell)) return missing;
    return code(i, std::string(without_zero_fraction(cell)));
  }

  /// The text's position among those of column `i`, to which a new one is added.
  double code(std::size_t i, const std::string& cell) {
    std::vector<std::string>& texts = table_.columns[i].texts;
    const auto [entry, is_new] = codes_[i].try_emplace(cell, texts.size());
    if (is_new) texts.push_back(cell);
    if (texts.size() > max_texts) fail<InputError>(in_quotes(table_.columns[i].name), " has too many different values");
    return entry->second;
  }

  double number(std::size_t i, const std::string& cell, std::int64_t line) {
    const std::optional<Number> parsed = parse_amount(cell);
    const MissingMarks& marks = options_.missing_marks;
    if (parsed ? marks.stands_for_missing(parsed->value) : marks.among_numbers(cell))
      return std::numeric_limits<double>::quiet_NaN();
    if (!parsed || std::abs(parsed->value) > std::numeric_limits<float>::max()) refuse_number(i, cell, line);
    if (!parsed->unit.empty() || units_[i].with || !units_[i].without) check_unit(i, *parsed, cell, line);
    if (parsed->mark != 0) {
      MarkEvidence& evidence = marks_[i][parsed->mark == ',' ? comma_mark : point_mark];
      (parsed->ambiguous ? evidence.ambiguous : evidence.sure).note(line, cell);
      if (parsed->ambiguous) {
        evidence.ambiguous_rows.resize(table_.rows() - first_row_);
        evidence.ambiguous_rows.push_back(true);
      }
    }
    return parsed->value;
  }

  [[noreturn]] void refuse_number(std::size_t i, const std::string& cell, std::int64_t line) const {
    const std::string start = message(in_quotes(table_.columns[i].name), " holds ", in_quotes(cell),
                                      ", which is not a number that float32 holds; ");
    if (cell.find_first_of("0123456789") != std::string::npos && units_[i].without)
      fail<InputError>(start, options_.dialect.remedy_for(line).substr(2));
    const bool is_word = std::ranges::any_of(ascii_lower_case(cell), [](char c) { return c >= 'a' && c <= 'z'; });
    const char* other = options_.is_wide ? R"(. If the column is no value, but names the series, set "series")"
                        : table_.rows() == first_row_
                            ? R"(. For a row of the header, set "header_rows"; for a column of text, "categories")"
                            : R"(. For a column of text, name it in "categories")";
    fail<InputError>(start, options_.missing_marks.remedy_for(cell), is_word ? other : "");
  }

  /// Dollars do not mix with euros, nor 41% with 0.41.
  void check_unit(std::size_t i, const Number& parsed, const std::string& cell, std::int64_t line) {
    UnitEvidence& seen = units_[i];
    if (parsed.value == 0) return;
    (parsed.unit.empty() ? seen.without : seen.with).note(line, cell);
    if (seen.unit.empty()) seen.unit = parsed.unit;
    if (parsed.unit == seen.unit ? seen.unit != "%" || !seen.without : parsed.unit.empty() && seen.unit != "%") return;
    const FirstCell& other = parsed.unit == seen.unit ? seen.without : seen.with;
    fail<InputError>(in_quotes(cell), " and ", in_quotes(other.cell), " on line ", other.line,
                     " differ in their units; write all of ", in_quotes(table_.columns[i].name), " in one");
  }

  /// The file's decimal mark, or empty if it shows none or both.
  std::string file_mark() const {
    const auto shown = [&](std::size_t mark) {
      return std::ranges::any_of(marks_, [&](const auto& column) { return static_cast<bool>(column[mark].sure); });
    };
    if (shown(point_mark) && shown(comma_mark)) return "";
    if (shown(point_mark)) return ".";
    if (shown(comma_mark)) return ",";
    const bool has_commas =
        std::ranges::any_of(marks_, [](const auto& column) { return static_cast<bool>(column[comma_mark].ambiguous); });
    if (delimiter_ != ';' && !has_commas) return ".";
    return delimiter_ == ';' && table_.notation.decimal_mark() == "," ? "," : "";
  }

  /// The option decides, then the column's own cells, then the rest of the file.
  std::string column_mark(std::size_t i, const std::string& of_file) const {
    if (options_.decimal != "auto") return options_.decimal;
    if (marks_[i][point_mark].sure) return ".";
    if (marks_[i][comma_mark].sure) return ",";
    return of_file;
  }

  void resolve_numbers() {
    const std::string of_file = file_mark();
    if (!of_file.empty()) table_.notation.set_decimal_mark(of_file);
    for (std::size_t i = 0; i < marks_.size(); ++i) {
      const auto& [point, comma] = marks_[i];
      const std::string mark = column_mark(i, of_file);
      const FirstCell& unclear = point.ambiguous ? point.ambiguous : comma.ambiguous;
      if (mark.empty() && unclear) {
        fail<InputError>(path_, ':', unclear.line, ": the mark in ", in_quotes(unclear.cell),
                         R"( may be decimal or may group thousands; set "decimal" to "." or ",")");
      }
      const MarkEvidence& grouping = mark == "." ? comma : point;
      if (grouping.sure) {
        fail<InputError>(path_, ':', grouping.sure.line, ": ", in_quotes(grouping.sure.cell),
                         " does not have the decimal mark ", in_quotes(mark),
                         " of its column; mend it, or set \"decimal\"");
      }
      // These were read as 1.234, but their mark groups thousands.
      for (std::size_t row = 0; row < grouping.ambiguous_rows.size(); ++row) {
        double& value = table_.columns[i].values[first_row_ + row];
        if (grouping.ambiguous_rows[row]) value = std::round(value * 1000);
      }
    }
  }

  DataTable& table_;
  const TableOptions& options_;
  const std::string& path_;
  std::vector<Codes>& codes_;
  char delimiter_;
  std::int64_t first_row_;
  std::vector<int> positions_;
  /// For each column, whether it names series or groups of them.
  std::vector<bool> holds_names_;
  std::optional<TimeColumn> time_;
  std::vector<std::array<MarkEvidence, 2>> marks_;
  std::vector<UnitEvidence> units_;
};

/// The lines that all files left out, by kind.
class SkipAccount {
 public:
  void add(const std::string& path, const SkippedLines& skipped, bool is_only_file) {
    const auto count = [](Occurrences& total, const LineCount& lines, const std::string& place) {
      if (lines && total.count == 0) total.first = message(place, lines.first);
      total.count += lines.count;
    };
    count(notes, skipped.notes, is_only_file ? "at line " : "at " + path + ':');
    count(data_, skipped.data, path + ':');
    count(empty_, skipped.empty, path + ':');
  }

  void report(const TableOptions& options, const Warn& warn) const {
    if (data_.count > 0) {
      warn(message(data_.first, ": this row looks like data, but is left out (", data_.count, " in all), as it is ",
                   options.dialect.skipped.empty() ? "" : R"(named in "skip_rows" or )", "above the header"));
    }
    // With times, it makes a gap or nothing at all.
    if (empty_.count > 0 && options.time.empty()) {
      warn(message(empty_.first, ": this row is empty (", empty_.count, " in all), so the rows around it are taken as ",
                   "neighbours. If it is a step whose values are missing, write NA in it"));
    }
  }

  Occurrences notes;

 private:
  Occurrences data_;
  Occurrences empty_;
};

}  // namespace

const DataTable::Column& DataTable::column(const std::string& name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end()) fail<InputError>("the column ", in_quotes(name), " was not read");
  return *found;
}

std::string DataTable::location(const Series& of, std::int64_t row) const {
  return message(paths[files.empty() ? of.file : files[row]], ':', lines[row]);
}

std::string DataTable::time_text(const Series& of, std::int64_t row, std::int64_t ahead) const {
  return styles[of.file].text(ahead == 0 ? moment(row) : calendars[of.calendar].after(moment(row), ahead));
}

void DataTable::select_rows(const LargeVector<std::uint32_t>& kept) {
  const auto select = [&]<class T>(LargeVector<T>& values) {
    LargeVector<T> chosen(kept.size());
    std::ranges::transform(kept, chosen.begin(), [&](std::uint32_t row) { return values[row]; });
    values = std::move(chosen);
  };
  for (Column& each : columns) select(each.values);
  if (!times.empty()) select(times);
  if (!offsets.empty()) select(offsets);
  if (!files.empty()) select(files);
  select(lines);
}

DataTable read_table(std::vector<std::string> paths, const TableOptions& options, const TableRequest& request) {
  DataTable table{.paths = std::move(paths), .notation = request.notation};
  const std::vector<std::string> expected = options.named_columns();
  std::vector<Codes> codes;
  SkipAccount skips;
  for (const std::string& path : table.paths) {
    const std::int64_t begin = table.rows();
    std::optional<FileReader> reader;
    const TakeHeader start = [&](const CsvHeader& header) {
      if (table.series.empty()) table.columns = request.choose(header.names);
      codes.resize(table.columns.size());
      reader.emplace(table, options, path, header, codes);
    };
    const TakeRow add = [&](Cells cells, std::int64_t line) { reader->add(cells, line); };
    if (names_tsf(path) && !options.is_wide)
      fail<InputError>(path, R"(: a .tsf file has a series in each row; set "layout" to "wide")");
    const SkippedLines skipped = options.is_wide ? read_wide(path, options, request.warn, start, add)
                                                 : read_csv(path, options.dialect, expected, start, add);
    skips.add(path, skipped, table.paths.size() == 1);
    reader->finish(request.may_be_months);
    table.series.push_back({path, table.series.size(), begin, table.rows()});
  }
  skips.report(options, request.warn);
  table.notes = skips.notes;
  table.rows_read = table.rows();
  sort_into_series(table, options, request.warn);
  for (TimeStyle& style : table.styles) style.shows_midnight = table.step < day_seconds;
  return table;
}

}  // namespace gyre
