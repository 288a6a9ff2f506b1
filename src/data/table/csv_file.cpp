// Header detection. Files often start with a title or notes, and do not say what their delimiter is:
//
//     Station 7, hourly
//     time;temp;wind      <- the header: the first row that is as wide as most, when split at ";"
//     01:00;3,5;12
//
// So the start of the file is parsed with each delimiter, each early row gets a `HeaderScore`, and the first of the
// best wins. The whole file is then parsed with that row's delimiter.

#include "data/table/csv_file.hpp"

#include <algorithm>
#include <compare>
#include <map>
#include <optional>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/text_decoder.hpp"
#include "data/files/text_file.hpp"
#include "data/table/cells.hpp"
#include "data/table/row_parser.hpp"
#include "io/gzip_file.hpp"

namespace gyre {
namespace {

using Cells = std::span<const std::string>;

constexpr std::size_t sample_bytes = 1 << 17;
constexpr std::size_t sample_rows = 100;

/// How much a row looks like the header. Members are compared in order, and greater is better.
struct HeaderScore {
  /// How many of the columns that the config names it has. -1 loses to any row.
  std::ptrdiff_t expected_names = -1;
  /// Whether it fills the table's width, as a title does not.
  bool is_full = false;
  /// For a full row, how many rows its delimiter splits into the commonest width, if that is more than one cell.
  std::size_t agreeing_rows = 0;

  auto operator<=>(const HeaderScore&) const = default;
};

struct Candidate {
  CsvHeader header;
  HeaderScore score;
};

Candidate best_header(std::string_view sample, char delimiter, Cells expected) {
  std::vector<CsvHeader> rows;
  std::map<std::size_t, std::size_t> widths;
  RowParser parser(delimiter);
  parser.feed(sample, [&](Cells cells, std::size_t width) {
    if (rows.size() == sample_rows) return;
    rows.push_back({{cells.begin(), cells.end()}, delimiter, parser.line()});
    ++widths[width];
  });
  std::size_t commonest_width = 0;
  std::size_t agreeing = 0;
  for (const auto& [width, count] : widths) {
    if (count >= agreeing) std::tie(commonest_width, agreeing) = std::pair(width, count);
  }
  // Blank cells at a row's end are not among its names, so it may be that no row fills the commonest width.
  std::size_t full_width = 0;
  for (const CsvHeader& row : rows) full_width = std::max(full_width, std::min(commonest_width, row.names.size()));
  Candidate best;
  for (const CsvHeader& row : rows) {
    HeaderScore score;
    score.expected_names =
        std::ranges::count_if(expected, [&](const auto& name) { return find_name(row.names, name) >= 0; });
    score.is_full = row.names.size() >= full_width;
    if (score.is_full && commonest_width > 1) score.agreeing_rows = agreeing;
    if (score > best.score) best = {row, score};
  }
  return best;
}

CsvHeader find_header(const std::string& path, std::string_view sample, const CsvDialect& dialect, Cells expected) {
  Candidate best;
  // A comma is last, since it is also found in numbers.
  for (const char delimiter : dialect.delimiter.empty() ? std::string("\t;|,") : dialect.delimiter) {
    Candidate candidate = best_header(sample, delimiter, dialect.columns.empty() ? expected : Cells());
    if (candidate.score > best.score) best = std::move(candidate);
  }
  if (best.header.names.empty()) fail<InputError>(path, ": holds no rows");
  return dialect.columns.empty() ? best.header : CsvHeader{dialect.columns, best.header.delimiter, 0};
}

}  // namespace

void read_csv(const std::string& path, const CsvDialect& dialect, std::span<const std::string> expected,
              const std::function<void(const CsvHeader&)>& take_header,
              const std::function<void(std::span<const std::string>, std::int64_t)>& take_row) {
  TextDecoder decoder(path, dialect.encoding);
  std::string sample;
  CsvHeader header;
  std::optional<RowParser> parser;
  std::vector<std::string> widened;
  const auto take = [&](Cells cells, std::size_t width) {
    const std::size_t columns = header.names.size();
    // Skips what is above the header, and the header again, as in files that were joined.
    if (parser->line() <= header.line || std::ranges::equal(cells, header.names)) return;
    if (cells.size() == columns) return take_row(cells, parser->line());
    if (width < columns && cells[0].starts_with('#')) return;
    if (cells.size() > columns || width < columns) {
      fail<InputError>("expected ", columns, " cells, as in the header, but found ", width, ", starting with ",
                       in_quotes(cells[0]), "; mend or remove this row");
    }
    widened.assign(cells.begin(), cells.end());
    widened.resize(columns);
    take_row(widened, parser->line());
  };
  // Holds the text back until there is enough to find the header in.
  const auto feed = [&](std::string_view text, bool is_last) {
    if (!parser) {
      text = sample += text;
      if (!is_last && sample.size() < sample_bytes) return;
      header = find_header(path, text, dialect, expected);
      take_header(header);
      parser.emplace(header.delimiter);
    }
    try {
      parser->feed(text, take);
      if (is_last && parser->within_row()) fail<InputError>("a quote is opened here and never closed");
    } catch (const InputError& error) {
      fail<InputError>(path, ':', parser->line(), ": ", error.what());
    }
  };
  read_pieces(path, [&](std::string_view bytes) { feed(decoder.decode(bytes, false), false); });
  feed(std::string(decoder.decode("", true)) + '\n', true);
}

}  // namespace gyre
