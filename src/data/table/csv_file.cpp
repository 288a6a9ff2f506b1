#include "data/table/csv_file.hpp"

#include <csv.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "core/message.hpp"
#include "core/suggest.hpp"
#include "data/table/cells.hpp"
#include "data/text_decoder.hpp"
#include "data/text_file.hpp"

namespace gyre {
namespace {

using Cells = std::span<const std::string>;

constexpr std::size_t sample_bytes = 1 << 17;
constexpr std::size_t sample_rows = 100;
constexpr std::size_t max_row_bytes = 1 << 24;

/// libcsv, fed a line at a time, so that lines are counted and no exception passes through it.
class RowParser {
 public:
  explicit RowParser(char delimiter) {
    csv_init(&parser_, 0);
    csv_set_delim(&parser_, static_cast<unsigned char>(delimiter));
    csv_set_blk_size(&parser_, 1 << 16);
  }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;
  ~RowParser() { csv_free(&parser_); }

  /// The line on which the present row began.
  std::int64_t line() const { return first_line_; }
  bool within_row() const { return first_line_ != line_; }

  /// Hands on each row without the blank cells at its end, and with their number included.
  template <class Take>
  void feed(std::string_view text, const Take& take) {
    while (!text.empty()) {
      const std::size_t size = std::min(text.find('\n'), text.size() - 1) + 1;
      if (csv_parse(&parser_, text.data(), size, end_cell, end_row, this) != size) throw std::bad_alloc();
      row_bytes_ += size;
      if (row_bytes_ > max_row_bytes) fail<InputError>("the row is longer than 16 MiB; is a quote left open?");
      const bool ends_line = text[size - 1] == '\n';
      has_quote_ = has_quote_ || text.substr(0, size).find('"') != std::string_view::npos;
      text.remove_prefix(size);
      line_ += ends_line ? 1 : 0;
      if (!ended_ && (!ends_line || has_quote_)) continue;
      std::size_t filled = count_;
      while (filled > 0 && cells_[filled - 1].empty()) --filled;
      if (filled > 0) take(Cells(cells_).first(filled), count_);
      count_ = row_bytes_ = 0;
      ended_ = has_quote_ = false;
      first_line_ = line_;
    }
  }

 private:
  static void end_cell(void* bytes, std::size_t size, void* self) {
    auto& parser = *static_cast<RowParser*>(self);
    if (parser.count_ == parser.cells_.size()) parser.cells_.emplace_back();
    parser.cells_[parser.count_++] = trimmed({static_cast<const char*>(bytes), size});
  }
  static void end_row(int /*terminator*/, void* self) { static_cast<RowParser*>(self)->ended_ = true; }

  csv_parser parser_{};
  std::vector<std::string> cells_;
  std::size_t count_ = 0;
  std::size_t row_bytes_ = 0;
  std::int64_t line_ = 1;
  std::int64_t first_line_ = 1;
  bool ended_ = false;
  bool has_quote_ = false;
};

struct Candidate {
  CsvHeader header;
  /// The expected names that it has, and then how well the rows agree with it.
  std::pair<std::ptrdiff_t, std::size_t> merit{-1, 0};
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
  std::size_t usual = 0;
  std::size_t agreeing = 0;
  for (const auto& [width, count] : widths) {
    if (count >= agreeing) std::tie(usual, agreeing) = std::pair(width, count);
  }
  std::size_t fullest = 0;
  for (const CsvHeader& row : rows) fullest = std::max(fullest, std::min(usual, row.names.size()));
  Candidate best;
  for (const CsvHeader& row : rows) {
    const auto found =
        std::ranges::count_if(expected, [&](const auto& name) { return find_name(row.names, name) >= 0; });
    const std::pair merit{found, row.names.size() < fullest ? 0 : usual > 1 ? 1 + agreeing : 1};
    if (merit > best.merit) best = {row, merit};
  }
  return best;
}

CsvHeader find_header(const std::string& path, std::string_view sample, const CsvDialect& dialect, Cells expected) {
  Candidate best;
  // A comma is last, since it is also found in numbers.
  for (const char delimiter : dialect.delimiter.empty() ? std::string("\t;|,") : dialect.delimiter) {
    Candidate candidate = best_header(sample, delimiter, dialect.columns.empty() ? expected : Cells());
    if (candidate.merit > best.merit) best = std::move(candidate);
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
