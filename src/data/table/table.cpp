// From rows of text to a `DataTable`, with a column of doubles for each wanted column.
//
// A cell alone may be ambiguous: "1,234" may have a decimal comma, and "01/02/2020" either order. It is stored under
// one reading, and its row is noted. At the end of the file, the cells that were unambiguous decide, and the noted rows
// are corrected. What neither the file nor an option decides is an error.

#include "data/table/table.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/table/cells.hpp"

namespace gyre {
namespace {

using Cells = std::span<const std::string>;
using Codes = std::unordered_map<std::string, std::uint32_t>;

constexpr std::size_t max_texts = 1 << 24;
// The order of a column's `MarkEvidence`.
constexpr std::size_t point_mark = 0, comma_mark = 1;

/// pandas writes whole numbers as 2024.0 once their column has a missing value.
std::string_view without_zero_fraction(std::string_view cell) {
  const std::size_t mark = cell.find_first_not_of("-0123456789");
  const bool has_one =
      mark != std::string_view::npos && mark > 0 && (cell.substr(mark) == ".0" || cell.substr(mark) == ",0");
  return has_one ? cell.substr(0, mark) : cell;
}

/// For a time that is given as columns of the year, month, day, hour and so on: 2024-1-31 12:30.
char separator_before(std::size_t column) {
  constexpr std::size_t hour = 3;
  if (column < hour) return '-';
  return column == hour ? ' ' : ':';
}

/// The first cell that showed some trait, to quote in an error.
struct FirstCell {
  std::int64_t line = 0;
  std::string cell;

  void note(std::int64_t at, const std::string& text) {
    if (line == 0) *this = {at, text};
  }
  explicit operator bool() const { return line > 0; }
};

/// What one column of a file shows of one decimal mark.
struct MarkEvidence {
  FirstCell sure;
  FirstCell ambiguous;
  std::vector<bool> ambiguous_rows;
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
        marks_(table.columns.size()) {
    const auto position = [&](const std::string& name) {
      const int found = find_name(header.names, name);
      const std::string location = message(path, ':', std::max<std::int64_t>(header.line, 1));
      if (found < 0)
        fail<InputError>(location, ": there is no column ", in_quotes(name), "; ", suggestion(name, header.names));
      if (std::ranges::count(header.names, header.names[found]) > 1)
        fail<InputError>(location, ": two columns are named ", in_quotes(name), "; rename one");
      return found;
    };
    for (const std::string& name : options.time) time_positions_.push_back(position(name));
    for (const DataTable::Column& column : table.columns)
      positions_.push_back(column.unread ? -1 : position(column.name));
  }

  void add(Cells cells, std::int64_t line) {
    if (line >= std::numeric_limits<std::uint32_t>::max()) fail<InputError>("the file has too many lines");
    if (!time_positions_.empty()) add_time(cells, line);
    for (std::size_t i = 0; i < positions_.size(); ++i) {
      const double value =
          positions_[i] < 0 ? std::numeric_limits<double>::quiet_NaN() : value_of(i, cells[positions_[i]], line);
      table_.columns[i].values.push_back(value);
    }
    table_.lines.push_back(static_cast<std::uint32_t>(line));
  }

  void finish() {
    if (table_.rows() == first_row_) fail<InputError>(path_, ": holds no rows below its header");
    resolve_dates();
    resolve_numbers();
  }

 private:
  /// A cell of column `i` as it is stored: a number, the code of a text, or NaN if it is missing.
  double value_of(std::size_t i, const std::string& cell, std::int64_t line) {
    constexpr double missing = std::numeric_limits<double>::quiet_NaN();
    const DataTable::Column& column = table_.columns[i];
    if (!column.is_text) return number(i, cell, line);
    // As the name of a series, "NA" is Namibia.
    if (column.name == options_.series) return cell.empty() ? missing : code(i, cell);
    // As a category, "none" is a value like any other.
    if (is_missing(cell) && ascii_lower_case(cell) != "none") return missing;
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
    const std::optional<Number> parsed = parse_number(cell);
    if (!parsed && is_missing(cell)) return std::numeric_limits<double>::quiet_NaN();
    if (!parsed || std::abs(parsed->value) > std::numeric_limits<float>::max()) {
      fail<InputError>(
          in_quotes(table_.columns[i].name), " holds ", in_quotes(cell),
          ", which is not a number that float32 holds; mend it, or for a column of text, name that in \"categories\"");
    }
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

  void add_time(Cells cells, std::int64_t line) {
    text_ = without_zero_fraction(cells[time_positions_[0]]);
    const bool in_parts =
        text_.size() == 4 && parse_plain_number(text_) && options_.time_format.find('%') == std::string::npos;
    for (std::size_t i = 1; i < time_positions_.size(); ++i) {
      text_ += in_parts ? separator_before(i) : ' ';
      text_ += cells[time_positions_[i]].empty() ? "?" : without_zero_fraction(cells[time_positions_[i]]);
    }
    const std::optional<Time> time = parse_time(text_, options_.time_format);
    if (!time) {
      fail<InputError>(
          in_quotes(text_),
          R"( cannot be read as a time; mend it, or set "time_format" to "day_first", "month_first" or a pattern)");
    }
    if (!table_.times.empty() && (time->is_date != table_.clock.is_date || time->has_zone != table_.clock.has_zone)) {
      fail<InputError>("the time ", in_quotes(text_),
                       " is not of the kind of those before it (a number, a date, or a date with a zone); mend it, or "
                       "set \"time_format\"");
    }
    table_.clock = {time->is_date, time->has_zone};
    orders_[static_cast<std::size_t>(time->order)].note(line, text_);
    if (time->order == Time::Order::ambiguous) {
      days_to_other_.resize(table_.rows() - first_row_);
      days_to_other_.push_back(static_cast<std::int16_t>(std::lround((time->other_value - time->value) / day_seconds)));
    }
    table_.times.push_back(time->value);
  }

  void resolve_dates() {
    const auto& [unstated, day_first, month_first, ambiguous] = orders_;
    if (day_first && month_first) {
      fail<InputError>(path_, ':', month_first.line, ": ", in_quotes(month_first.cell), " has the month first, but ",
                       in_quotes(day_first.cell), " on line ", day_first.line, " has the day first; mend one");
    }
    if (day_first || month_first) table_.notation.set_month_first(static_cast<bool>(month_first));
    if (!ambiguous) return;
    const std::optional<bool> swaps = table_.notation.month_first();
    if (!swaps.has_value()) {
      fail<InputError>(path_, ':', ambiguous.line, ": the date ", in_quotes(ambiguous.cell),
                       R"( is ambiguous; set "time_format" to "day_first" or "month_first")");
    }
    for (std::size_t i = 0; *swaps && i < days_to_other_.size(); ++i)
      table_.times[first_row_ + i] += day_seconds * days_to_other_[i];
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
  std::vector<int> time_positions_;
  std::vector<std::array<MarkEvidence, 2>> marks_;
  std::array<FirstCell, 4> orders_;
  /// For each row with an ambiguous date, what to add to it if the month comes first.
  std::vector<std::int16_t> days_to_other_;
  std::string text_;
};

/// Turns the series, which are whole files so far, into one for each name in the series column, in order of time and
/// without duplicates.
void sort_into_series(DataTable& table, const TableOptions& options) {
  const DataTable::Column* ids = options.series.empty() ? nullptr : &table.column(options.series);
  const auto key = [&](std::uint32_t row) {
    return std::pair(ids != nullptr ? ids->values[row] : 0, table.times.empty() ? 0 : table.times[row]);
  };
  const auto before = [&](std::uint32_t a, std::uint32_t b) { return key(a) < key(b); };
  std::vector<std::uint32_t> order(table.lines.size());
  std::iota(order.begin(), order.end(), 0);
  std::int64_t kept = 0;
  for (const DataTable::Series& file : std::exchange(table.series, {})) {
    const std::span rows = std::span(order).subspan(file.begin, file.end - file.begin);
    for (const std::uint32_t row : rows) {
      if (std::isnan(key(row).first))
        fail<InputError>(table.location(file, row), ": ", in_quotes(options.series), " is blank");
    }
    if (!std::ranges::is_sorted(rows, before)) std::ranges::stable_sort(rows, before);
    const std::int64_t first = kept;
    for (const std::uint32_t row : rows) {
      if (kept == first || key(order[kept - 1]).first != key(row).first) {
        table.series.push_back(
            {ids != nullptr ? ids->texts[static_cast<std::size_t>(key(row).first)] : file.name, file.file, kept, kept});
      } else if (!table.times.empty() && key(order[kept - 1]) == key(row)) {
        if (options.duplicates == "error") {
          fail<InputError>(table.location(file, row), ": the time ", table.clock.text(table.times[row]),
                           " is also on line ", table.lines[order[kept - 1]],
                           R"(; name the column that tells series apart in "series", or set "duplicates")");
        }
        if (options.duplicates == "last") order[kept - 1] = row;
        continue;
      }
      order[kept] = row;
      table.series.back().end = ++kept;
    }
  }
  order.resize(kept);
  if (kept < table.rows() || !std::ranges::is_sorted(order)) table.select_rows(order);
}

/// The median distance in time, of up to some thousands spread over the table.
double median_interval(const DataTable& table) {
  std::vector<double> steps;
  const std::int64_t every = 1 + table.rows() / 10007;
  for (const DataTable::Series& series : table.series) {
    for (std::int64_t row = series.begin + 1; row < series.end; row += every)
      steps.push_back(table.times[row] - table.times[row - 1]);
  }
  if (steps.empty()) return 1;
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, middle);
  return *middle;
}

}  // namespace

const DataTable::Column& DataTable::column(const std::string& name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end()) fail<InputError>("the column ", in_quotes(name), " was not read");
  return *found;
}

std::string DataTable::location(const Series& of, std::int64_t row) const {
  return message(paths[of.file], ':', lines[row]);
}

void DataTable::select_rows(const std::vector<std::uint32_t>& kept) {
  const auto select = [&]<class T>(std::vector<T>& values) {
    std::vector<T> chosen(kept.size());
    std::ranges::transform(kept, chosen.begin(), [&](std::uint32_t row) { return values[row]; });
    values = std::move(chosen);
  };
  for (Column& each : columns) select(each.values);
  if (!times.empty()) select(times);
  select(lines);
}

DataTable read_table(
    std::vector<std::string> paths, const TableOptions& options, TableNotation notation,
    const std::function<std::vector<DataTable::Column>(const std::vector<std::string>& header)>& choose) {
  DataTable table{.paths = std::move(paths), .notation = std::move(notation)};
  std::vector<Codes> codes;
  for (const std::string& path : table.paths) {
    const std::int64_t begin = table.rows();
    std::optional<FileReader> reader;
    const auto start = [&](const CsvHeader& header) {
      if (table.series.empty()) table.columns = choose(header.names);
      codes.resize(table.columns.size());
      reader.emplace(table, options, path, header, codes);
    };
    read_csv(path, options.dialect, options.named_columns(), start,
             [&](Cells cells, std::int64_t line) { reader->add(cells, line); });
    reader->finish();
    table.series.push_back({path, table.series.size(), begin, table.rows()});
  }
  sort_into_series(table, options);
  if (table.times.empty()) return table;
  table.clock.step = median_interval(table);
  const auto [first, last] = std::ranges::minmax(table.times);
  table.clock.only_weekdays = table.clock.is_date && table.clock.step == day_seconds &&
                              last - first > 14 * day_seconds && std::ranges::none_of(table.times, is_weekend);
  return table;
}

}  // namespace gyre
