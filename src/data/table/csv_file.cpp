#include "data/table/csv_file.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/text_decoder.hpp"
#include "data/table/cells.hpp"
#include "data/table/find_header.hpp"
#include "data/table/row_parser.hpp"
#include "io/gzip_file.hpp"
#include "io/memory_files.hpp"

namespace gyre {
namespace {

using Cells = std::span<const std::string>;

std::string delimiters_option(const Options& options) {
  std::string given = options
                          .optional<std::string>(
                              "delimiter", R"(The character between cells, or "whitespace" for any spaces and tabs. )"
                                           "By default a comma, semicolon, tab, bar or white space, as found.")
                          .value_or("");
  // A comma comes late, since it is also found in numbers.
  if (given.empty()) return {'\t', ';', '|', ',', RowParser::white_space};
  if (given == "whitespace") return {RowParser::white_space};
  if (given.size() > 1) options.fail("delimiter", R"(must be one character, such as ";" or "\t", or "whitespace")");
  return given;
}

std::vector<std::int64_t> skip_rows_option(const Options& options) {
  constexpr std::int64_t most_from_top = 1000, most_from_end = 1000;
  const Json given =
      options.get("skip_rows", Json(),
                  "How many lines at the top of each file are left out. Or a list of lines, counted from "
                  "1, in which -1 is the last row.");
  std::vector<std::int64_t> lines;
  if (given.is_integer() && given.as_number() >= 0 && given.as_number() <= most_from_top) {
    lines.resize(given.as_integer());
    std::iota(lines.begin(), lines.end(), 1);
  } else if (!given.is_null()) {
    const auto is_line = [](const Json& item) {
      return item.is_integer() && item.as_number() != 0 && item.as_number() >= -most_from_end;
    };
    if (!given.is_array() || !std::ranges::all_of(given.items(), is_line))
      options.fail("skip_rows", "expected a count up to 1000, or a list such as [2, 3, -1] that goes down to -1000");
    lines = given.as<std::vector<std::int64_t>>();
  }
  std::ranges::sort(lines);
  return lines;
}

/// As `RowParser` gives it.
struct RawRow {
  Cells cells;
  std::size_t width = 0;
  std::int64_t line = 0;
  /// Whether "skip_rows" names it.
  bool is_skipped = false;
};

/// Hands on rows, and holds back as many as "skip_rows" may name from the end.
class RowQueue {
 public:
  RowQueue(const std::string& path, const CsvDialect& dialect, std::function<void(const RawRow&)> take)
      : path_(path), dialect_(dialect), take_(std::move(take)) {}

  void add(Cells cells, std::size_t width, std::int64_t line) {
    const std::int64_t to_hold = dialect_.skipped.empty() ? 0 : -dialect_.skipped[0];
    if (to_hold <= 0) return hand_on({cells, width, line, dialect_.skips(line)});
    held_.push_back({{cells.begin(), cells.end()}, width, line});
    filled_ += cells.empty() ? 0 : 1;
    while (filled_ > to_hold) release(false);
  }

  void finish() {
    while (!held_.empty()) release(dialect_.skips(-filled_));
  }

 private:
  struct Held {
    std::vector<std::string> cells;
    std::size_t width = 0;
    std::int64_t line = 0;
  };

  void release(bool is_skipped) {
    const Held& row = held_.front();
    hand_on({row.cells, row.width, row.line, is_skipped || dialect_.skips(row.line)});
    filled_ -= row.cells.empty() ? 0 : 1;
    held_.pop_front();
  }

  void hand_on(const RawRow& row) const {
    try {
      take_(row);
    } catch (const InputError& error) {
      fail<InputError>(path_, ':', row.line, ": ", error.what());
    }
  }

  const std::string& path_;
  const CsvDialect& dialect_;
  std::function<void(const RawRow&)> take_;
  std::deque<Held> held_;
  /// Those of them that are not empty.
  std::int64_t filled_ = 0;
};

/// `start` is given the start of the file, and returns the delimiter.
void read_raw_rows(const std::string& path, const CsvDialect& dialect,
                   const std::function<char(std::string_view)>& start, std::function<void(const RawRow&)> take) {
  constexpr std::size_t least_bytes = 1 << 17, most_bytes = 1 << 24;
  constexpr std::ptrdiff_t least_lines = 8;
  TextDecoder decoder(path, dialect.encoding);
  RowQueue queue(path, dialect, std::move(take));
  std::string sample;
  std::ptrdiff_t lines = -std::ssize(dialect.skipped);
  std::optional<RowParser> parser;
  // Holds the text back until there is enough to find the header in.
  const auto feed = [&](std::string_view text, bool is_last) {
    if (!parser) {
      lines += std::ranges::count(text, '\n');
      text = sample += text;
      if (!is_last && sample.size() < (lines < least_lines ? most_bytes : least_bytes)) return;
      parser.emplace(start(std::string_view(sample).substr(0, most_bytes)));
    }
    try {
      parser->feed(text, [&](Cells cells, std::size_t width) { queue.add(cells, width, parser->line()); });
    } catch (const RowParser::RowTooLong& error) {
      fail<InputError>(path, ':', parser->line(), ": ", error.what());
    }
  };
  read_pieces(path, [&](std::string_view bytes) { feed(decoder.decode(bytes, false), false); });
  feed(std::string(decoder.decode("", true)) + '\n', true);
  if (parser->within_row()) fail<InputError>(path, ':', parser->line(), ": a quote is opened here and never closed");
  queue.finish();
}

class TableRows {
 public:
  TableRows(const CsvDialect& dialect, FoundHeader found, const TakeRow& take_row)
      : dialect_(dialect), header_(std::move(found.header)), last_header_line_(found.last_line), take_row_(take_row) {}

  void add(const RawRow& row) {
    const std::size_t columns = header_.names.size();
    if (row.cells.empty()) {
      // In a table of one column, a spreadsheet writes an empty cell as an empty line.
      if (has_rows_ && !row.is_skipped && (row.width > 0 || columns == 1)) empty_since_last_.add(row.line);
      return;
    }
    const bool is_comment =
        row.cells[0].starts_with('#') && (header_.delimiter == RowParser::white_space || row.width < columns ||
                                          (row.cells.size() > columns && !has_rows_));
    if (row.is_skipped || row.line < header_.line || is_comment) {
      const bool is_like_data = !is_comment && row.cells.size() == columns && std::ranges::any_of(row.cells, is_value);
      return (is_like_data ? skipped.data : skipped.notes).add(row.line);
    }
    if (row.line <= last_header_line_) return;
    // As in files that were joined.
    if (std::ranges::equal(row.cells, header_.names)) return skipped.notes.add(row.line);
    if (row.cells.size() > columns || row.width < columns) refuse(row);
    if (!skipped.empty) skipped.empty.first = empty_since_last_.first;
    skipped.empty.count += std::exchange(empty_since_last_, {}).count;
    has_rows_ = true;
    if (row.cells.size() == columns) return take_row_(row.cells, row.line);
    widened_.assign(row.cells.begin(), row.cells.end());
    widened_.resize(columns);
    take_row_(widened_, row.line);
  }

  SkippedLines skipped;

 private:
  [[noreturn]] void refuse(const RawRow& row) const {
    fail<InputError>("expected ", header_.names.size(), " cells, as in ",
                     header_.line > 0 ? "the header" : "\"columns\"", ", but found ", row.width, ", starting with ",
                     in_quotes(row.cells[0]),
                     header_.delimiter == ' ' ? R"(; if spaces align the columns, set "delimiter" to "whitespace")"
                                              : dialect_.remedy_for(row.line));
  }

  const CsvDialect& dialect_;
  CsvHeader header_;
  std::int64_t last_header_line_;
  const TakeRow& take_row_;
  bool has_rows_ = false;
  LineCount empty_since_last_;
  std::vector<std::string> widened_;
};

/// A table in memory was written from a data frame, whatever the options say of files.
CsvDialect dialect_at(const std::string& path, const CsvDialect& of_files) {
  if (!memory_input(path)) return of_files;
  CsvDialect plain{Options()};
  plain.delimiters = ",";
  return plain;
}

}  // namespace

CsvDialect::CsvDialect(const Options& options)
    : encoding(encoding_option(options)),
      delimiters(delimiters_option(options)),
      columns(options.get("columns", std::vector<std::string>(),
                          "The names of all columns, for files that have no header.")),
      header_rows(options.get("header_rows", std::int64_t{1},
                              "The rows of the header. Later ones, such as of units, only tell apart columns that "
                              "have the same name.",
                              between(1, 20))),
      skipped(skip_rows_option(options)) {
  if (header_rows > 1 && !columns.empty())
    options.fail("header_rows", R"(with "columns" there is no header; leave its rows out with "skip_rows")");
}

bool CsvDialect::skips(std::int64_t line) const { return std::ranges::binary_search(skipped, line); }

std::string CsvDialect::remedy_for(std::int64_t line) const {
  std::vector<std::int64_t> lines = skipped;
  lines.push_back(line);
  return message(R"(; mend the row, or set "skip_rows" to )", Json(lines).dump(),
                 line > 5 ? ", or to [-1] for each file's last row" : "");
}

int CsvHeader::find(const std::string& name) const {
  if (const int found = find_name(names, name); found >= 0) return found;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty() && name_of(i) == name) return static_cast<int>(i);
  }
  return -1;
}

std::string CsvHeader::name_of(std::size_t column) const {
  return names[column].empty() ? message("column_", column + 1) : names[column];
}

SkippedLines read_csv(const std::string& path, const CsvDialect& of_files, std::span<const std::string> expected,
                      const TakeHeader& take_header, const TakeRow& take_row) {
  const CsvDialect dialect = dialect_at(path, of_files);
  std::optional<TableRows> rows;
  const auto start = [&](std::string_view sample) {
    const FoundHeader found = find_header(sample, dialect, expected);
    if (found.header.names.empty()) fail<InputError>(path, ": holds no rows");
    take_header(found.header);
    rows.emplace(dialect, found, take_row);
    return found.header.delimiter;
  };
  read_raw_rows(path, dialect, start, [&](const RawRow& row) { rows->add(row); });
  return rows->skipped;
}

SkippedLines read_ragged_csv(const std::string& path, const CsvDialect& of_files,
                             const std::function<void(char)>& start, const TakeRow& take_row) {
  const CsvDialect dialect = dialect_at(path, of_files);
  SkippedLines skipped;
  const auto choose = [&](std::string_view sample) {
    const char delimiter = find_delimiter(sample, dialect);
    start(delimiter);
    return delimiter;
  };
  read_raw_rows(path, dialect, choose, [&](const RawRow& row) {
    if (row.cells.empty()) return;
    if (!row.is_skipped) return take_row(row.cells, row.line);
    (row.cells.size() > 2 && is_value(row.cells.back()) ? skipped.data : skipped.notes).add(row.line);
  });
  return skipped;
}

}  // namespace gyre
