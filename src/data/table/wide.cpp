#include "data/table/wide.hpp"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/text_decoder.hpp"
#include "data/files/text_file.hpp"
#include "data/table/find_header.hpp"
#include "data/time/calendar.hpp"
#include "data/time/style.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

using Cells = std::span<const std::string>;

/// Makes a row of each value of a series.
class LongRows {
 public:
  /// `names` are those of the columns that hold no values.
  LongRows(const std::string& path, const TableOptions& options, CsvHeader names, const TakeHeader& take_header,
           const TakeRow& take_row)
      : path_(path), options_(options), take_row_(take_row) {
    // A name that the file does not have is given to its first column.
    if (options.series.size() == 1 && names.find(options.series[0]) < 0) names.names.at(0) = options.series[0];
    if (!options.time.empty()) names.names.push_back(options.time[0]);
    names.names.push_back(options.value_name());
    take_header(names);
    for (const std::string& name : options.series) keys_.push_back(names.find(name));
    row.resize(names.names.size());
  }

  /// `row` holds the series' other cells. `time_of` is given a value's position.
  template <class Text, class TimeOf>
  void add(std::span<const Text> values, std::int64_t line, const TimeOf& time_of) {
    const auto is_absent = [&](std::string_view cell) { return options_.missing_marks.among_numbers(cell); };
    std::size_t begin = 0;
    std::size_t end = values.size();
    while (end > 0 && is_absent(values[end - 1])) --end;
    // Without times, a value's position is all that places it.
    while (!options_.time.empty() && begin < end && is_absent(values[begin])) ++begin;
    if (end == 0) return without_values_.add(line);
    if (options_.time.empty()) require_new_name(line);
    for (std::size_t i = begin; i < end; ++i) {
      if (!options_.time.empty()) row[row.size() - 2] = time_of(i);
      row.back() = values[i];
      take_row_(row, line);
    }
  }

  void finish(const Warn& warn) const {
    if (without_values_) {
      warn(message(path_, ':', without_values_.first, ": this series has no values, and is left out (",
                   without_values_.count, " in all)"));
    }
  }

  std::vector<std::string> row;

 private:
  void require_new_name(std::int64_t line) {
    std::string name;
    for (const int key : keys_) name += (name.empty() ? "" : "/") + row[key];
    if (const auto [entry, is_new] = lines_.try_emplace(name, line); !is_new) {
      fail<InputError>("the series ", in_quotes(name), " is also on line ", entry->second,
                       R"(; rename one, or set "series" to all the columns that name it)");
    }
  }

  const std::string& path_;
  const TableOptions& options_;
  const TakeRow& take_row_;
  std::vector<int> keys_;
  std::unordered_map<std::string, std::int64_t> lines_;
  LineCount without_values_;
};

/// As in 0, 1, 2 or in years.
bool counts_up(Cells cells) {
  const double first = parse_plain_number(cells[0]).value_or(-1);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (parse_plain_number(cells[i]) != first + static_cast<double>(i)) return false;
  }
  return cells.size() > 2 && (first == 0 || first == 1 || (first > 1500 && first < 2200));
}

class WideTable {
 public:
  WideTable(const std::string& path, const TableOptions& options, const Warn& warn, const TakeHeader& take_header,
            const TakeRow& take_row)
      : path_(path), options_(options), warn_(warn), take_header_(take_header), take_row_(take_row) {}

  SkippedLines read() {
    if (!options_.dialect.columns.empty()) header_ = {options_.dialect.columns, ',', 0};
    SkippedLines skipped = read_ragged_csv(
        path_, options_.dialect, [&](char delimiter) { header_.delimiter = delimiter; },
        [&](Cells cells, std::int64_t line) { add(cells, line); });
    if (header_.names.empty() && !options_.time.empty()) {
      fail<InputError>(path_, R"(: no row holds the times of the columns; set "time_format", or leave out "time")");
    }
    if (!rows_) fail<InputError>(path_, R"(: no row holds a name and then numbers; is the "layout" right?)");
    rows_->finish(warn_);
    if (notes_ && (!skipped.notes || notes_.first < skipped.notes.first)) skipped.notes.first = notes_.first;
    skipped.notes.count += notes_.count;
    return skipped;
  }

 private:
  static bool has_digit(const std::string& cell) { return cell.find_first_of("0123456789") != std::string::npos; }
  bool is_time(const std::string& cell) const { return parse_time(cell, options_.time_format) || is_value(cell); }

  /// Whether a row above the data is the header, or a title.
  bool comes_before_data(Cells cells, std::int64_t line) {
    const Cells rest = cells.subspan(1);
    const bool has_numbers = std::ranges::any_of(rest, [](const auto& cell) { return parse_amount(cell).has_value(); });
    const bool has_header = !header_.names.empty();
    bool is_header = false;
    if (!options_.time.empty()) {
      if (has_header) return false;
      is_header = std::ranges::count_if(rest, has_digit) >= 2;
    } else {
      const auto is_absent = [&](const std::string& cell) { return options_.missing_marks.among_numbers(cell); };
      const bool names_series = !has_header && (cells[0].empty() || find_name(options_.series, cells[0]) >= 0);
      if (has_numbers && !names_series) return false;
      if (has_header && std::ranges::all_of(rest, is_absent)) return false;
      // The widest of these rows is the header.
      is_header = !rest.empty() && cells.size() > header_.names.size();
    }
    if (!is_header || has_header) notes_.add(is_header ? header_.line : line);
    if (is_header) header_ = {{cells.begin(), cells.end()}, header_.delimiter, line};
    return true;
  }

  /// Sorts the columns into those of values and the others.
  void start(Cells first_row, std::int64_t line) {
    if (header_.names.empty()) {
      header_ = {{""}, header_.delimiter, 0};
      if (counts_up(first_row.subspan(1))) {
        warn_(message(path_, ':', line, R"(: this row is taken for a series; if it is the header, set "time" to a )",
                      "name for its numbers"));
      }
    } else if (options_.time.empty() && holds_times(header_.names, options_.time_format)) {
      warn_(message(path_, ':', header_.line, ": the header holds times, but the columns are taken in their order; ",
                    R"(to use the times, set "time" to a name for them)"));
    }
    const std::vector<std::string> named = options_.named_columns();
    const bool has_times = std::ranges::any_of(header_.names, [&](const std::string& name) { return is_time(name); });
    CsvHeader others{{}, header_.delimiter, header_.line};
    for (std::size_t i = 0; i < header_.names.size(); ++i) {
      const std::string& name = header_.names[i];
      // Among the times, one that cannot be read is an error, and not another column.
      const bool is_no_time = !is_time(name) && (!has_digit(name) || (has_times && values_.empty()));
      const bool is_other = i == 0 || find_name(named, name) >= 0 || (!options_.time.empty() && is_no_time);
      (is_other ? others_ : values_).push_back(i);
      if (is_other) others.names.push_back(header_.name_of(i));
    }
    columns_ = header_.names.size();
    rows_.emplace(path_, options_, others, take_header_, take_row_);
  }

  void add(Cells cells, std::int64_t line) {
    if (!rows_ && comes_before_data(cells, line)) return;
    if (!rows_) start(cells, line);
    if (std::ranges::equal(cells, header_.names)) return notes_.add(line);
    if (ascii_lower_case(cells[0]) == "total")
      warn_(message(path_, ':', line, ": the total is taken for a series like any other",
                    options_.dialect.remedy_for(line)));
    if (!options_.time.empty() && cells.size() > header_.names.size()) {
      fail<InputError>("expected ", header_.names.size(), " cells, as in the header, but found ", cells.size(),
                       options_.dialect.remedy_for(line));
    }
    for (; columns_ < cells.size(); ++columns_) values_.push_back(columns_);
    for (std::size_t i = 0; i < others_.size(); ++i) rows_->row[i] = others_[i] < cells.size() ? cells[others_[i]] : "";
    std::vector<std::string_view> values;
    for (std::size_t i = 0; i < values_.size() && values_[i] < cells.size(); ++i)
      values.emplace_back(cells[values_[i]]);
    rows_->add<std::string_view>(values, line, [&](std::size_t i) -> const auto& { return header_.names[values_[i]]; });
  }

  const std::string& path_;
  const TableOptions& options_;
  const Warn& warn_;
  const TakeHeader& take_header_;
  const TakeRow& take_row_;
  CsvHeader header_;
  /// Positions among the first `columns_` of the file.
  std::vector<std::size_t> others_, values_;
  std::size_t columns_ = 0;
  LineCount notes_;
  std::optional<LongRows> rows_;
};

std::vector<std::string_view> pieces_of(std::string_view text, char mark) {
  std::vector<std::string_view> pieces;
  for (std::size_t begin = 0, end = 0; end < text.size(); begin = end + 1) {
    end = std::min(text.find(mark, begin), text.size());
    pieces.push_back(trimmed(text.substr(begin, end - begin)));
  }
  return pieces;
}

/// For "monthly", "10_minutes" and the like.
std::optional<Calendar> calendar_of_frequency(std::string_view frequency) {
  int count = 1;
  const char* end = std::from_chars(frequency.data(), frequency.data() + frequency.size(), count).ptr;
  const std::string_view unit(end, frequency.data() + frequency.size());
  using Entry = std::pair<std::string_view, int>;
  for (const auto& [name, months] : {Entry{"yearly", 12}, {"quarterly", 3}, {"monthly", 1}}) {
    if (frequency == name) return Calendar(30 * day_seconds * months, {.months = months});
  }
  for (const auto& [name, seconds] : {Entry{"weekly", 604800},
                                      {"daily", 86400},
                                      {"hourly", 3600},
                                      {"half_hourly", 1800},
                                      {"minutely", 60},
                                      {"_hours", 3600},
                                      {"_minutes", 60},
                                      {"_seconds", 1}}) {
    if (unit == name && count > 0 && count <= 3600) return Calendar(static_cast<double>(count) * seconds);
  }
  return {};
}

/// Lines such as "@attribute series_name string" come first. After "@data", a line is the attributes and then the
/// values: "T1:1979-01-01 00-00-00:3.5,?,4".
class TsfFile {
 public:
  TsfFile(const std::string& path, const TableOptions& options, const TakeHeader& take_header, const TakeRow& take_row)
      : path_(path), options_(options), take_header_(take_header), take_row_(take_row) {}

  void read(const Warn& warn) {
    const std::string text = read_encoded_text(path_, options_.dialect.encoding, warn);
    std::int64_t number = 0;
    for (const std::string_view whole : lines_of(text)) {
      ++number;
      const std::string_view line = trimmed(whole);
      if (line.empty() || line[0] == '#') continue;
      try {
        rows_ ? add_series(line, number) : add_tag(words_of(line, /*punctuation=*/false));
      } catch (const InputError& error) {
        fail<InputError>(path_, ':', number, ": ", error.what());
      }
    }
    if (!rows_) fail<InputError>(path_, ": there is no line @data");
    rows_->finish(warn);
  }

 private:
  void add_tag(const Sentence& words) {
    const std::string tag = words.empty() ? "" : ascii_lower_case(words[0]);
    if (!tag.starts_with('@')) fail<InputError>("expected a line that starts with @, or @data before the series");
    if (tag == "@frequency" && words.size() == 2) calendar_ = calendar_of_frequency(ascii_lower_case(words[1]));
    if (tag == "@attribute") {
      if (words.size() != 3) fail<InputError>("expected @attribute, a name and a type");
      if (words[2] == "date" && !start_) start_ = attributes_.size();
      attributes_.push_back(words[1]);
    }
    if (tag != "@data") return;
    if (attributes_.empty()) fail<InputError>("no @attribute names the series");
    if (!options_.time.empty() && !(start_ && calendar_))
      fail<InputError>(R"(times need an @attribute that is a date, and a usual @frequency; leave out "time")");
    CsvHeader header{attributes_, ',', 0};
    if (!options_.time.empty()) header.names.erase(header.names.begin() + static_cast<std::ptrdiff_t>(*start_));
    if (header.names.empty()) fail<InputError>("no @attribute names the series");
    rows_.emplace(path_, options_, header, take_header_, take_row_);
  }

  void add_series(std::string_view line, std::int64_t number) {
    const std::vector<std::string_view> fields = pieces_of(line, ':');
    if (fields.size() != attributes_.size() + 1)
      fail<InputError>("expected ", attributes_.size(), " attributes and then the values, with colons between");
    Moment first;
    for (std::size_t i = 0, column = 0; i < attributes_.size(); ++i) {
      if (options_.time.empty() || i != start_) {
        rows_->row[column++] = fields[i];
      } else if (const std::optional<Time> time = parse_time(fields[i], "auto");
                 time && time->kind == Time::Kind::date) {
        first.time = time->value;
      } else {
        fail<InputError>(in_quotes(fields[i]), " is not a time such as 2024-01-31 12-00-00");
      }
    }
    TimeStyle style;
    style.kind = Time::Kind::date;
    style.shows_midnight = calendar_ && calendar_->after(first, 1).time - first.time < day_seconds;
    rows_->add<std::string_view>(pieces_of(fields.back(), ','), number, [&](std::size_t i) {
      return style.text(calendar_->after(first, static_cast<std::int64_t>(i)));
    });
  }

  const std::string& path_;
  const TableOptions& options_;
  const TakeHeader& take_header_;
  const TakeRow& take_row_;
  std::vector<std::string> attributes_;
  /// The attribute that is the time of the first value.
  std::optional<std::size_t> start_;
  std::optional<Calendar> calendar_;
  std::optional<LongRows> rows_;
};

}  // namespace

bool names_tsf(const std::string& path) {
  const std::string name = ascii_lower_case(path);
  return name.ends_with(".tsf") || name.ends_with(".tsf.gz");
}

bool holds_times(std::span<const std::string> header, const std::string& time_format) {
  std::vector<double> numbers;
  const auto is_date = [&](const std::string& cell) {
    const std::optional<double> number = parse_plain_number(cell);
    if (!number) return parse_time(cell, time_format) || !other_time_formats(cell).empty();
    numbers.push_back(*number);
    const bool is_year = cell.size() == 4 && *number > 1500 && *number < 2200;
    return is_year || month_of_number(*number) || (cell.size() == 8 && parse_time(cell, "%Y%m%d"));
  };
  const std::ptrdiff_t dates = std::ranges::count_if(header, is_date);
  // Amounts may lie among the years too, but hardly in order.
  const bool is_in_order = std::ranges::is_sorted(numbers) || std::ranges::is_sorted(numbers, std::greater());
  return dates >= 3 && 2 * dates > std::ssize(header) && is_in_order;
}

SkippedLines read_wide(const std::string& path, const TableOptions& options, const Warn& warn,
                       const TakeHeader& take_header, const TakeRow& take_row) {
  if (!names_tsf(path)) return WideTable(path, options, warn, take_header, take_row).read();
  TsfFile(path, options, take_header, take_row).read(warn);
  return {};
}

}  // namespace gyre
