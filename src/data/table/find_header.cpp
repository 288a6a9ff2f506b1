// Files often start with a title or notes, and do not say what their delimiter is:
//
//     Station 7, hourly
//     time;temp;wind      <- the header: the first row that is as wide as most, when split at ";"
//     01:00;3,5;12
//
// So the start of the file is parsed with each delimiter, each early row gets a `HeaderScore`, and the first of the
// best wins. The whole file is then parsed with that row's delimiter.

#include "data/table/find_header.hpp"

#include <algorithm>
#include <compare>
#include <map>
#include <unordered_map>
#include <utility>

#include "data/table/cells.hpp"
#include "data/table/row_parser.hpp"
#include "data/time/times.hpp"

namespace gyre {
namespace {

struct SampleRow {
  /// Without the blank ones at the end, which `width` counts.
  std::vector<std::string> cells;
  std::size_t width = 0;
  std::int64_t line = 0;
  bool starts_quoted = false;

  bool is_comment() const { return cells[0].starts_with('#'); }
  bool holds_values() const { return std::ranges::any_of(cells, is_value); }
};

std::vector<SampleRow> sample_rows(std::string_view sample, char delimiter, const CsvDialect& dialect) {
  constexpr std::size_t most_rows = 100, most_comments = 1000;
  std::vector<SampleRow> rows;
  std::size_t comments = 0;
  RowParser parser(delimiter);
  parser.feed(sample, [&](std::span<const std::string> cells, std::size_t width) {
    if (cells.empty() || rows.size() - comments == most_rows || dialect.skips(parser.line())) return;
    rows.push_back({{cells.begin(), cells.end()}, width, parser.line(), parser.starts_quoted()});
    if (rows.back().is_comment() && comments < most_comments) ++comments;
  });
  return rows;
}

/// How much a row looks like the header. Members are compared in order, and greater is better.
struct HeaderScore {
  /// How many of the columns that the config names it has. -1 loses to any row.
  std::ptrdiff_t expected_names = -1;
  /// Whether it is as wide as the table, as a title is not.
  bool is_full = false;
  /// Whether it is cut at one character into several cells. White space does not count, as it is in names and dates.
  bool is_delimited = false;
  /// For a full row, how many rows its delimiter splits into the commonest width, if that is more than one cell.
  std::size_t agreeing_rows = 0;
  /// Whether it has several cells that are not blank, as it would not if the delimiter only ended its lines.
  bool has_several = false;

  auto operator<=>(const HeaderScore&) const = default;
};

/// Counts the expected names in a row, in time that grows with the row alone.
class ExpectedNames {
 public:
  explicit ExpectedNames(std::span<const std::string> names) {
    for (const std::string& name : names) ++entries_[folded(name)].count;
  }

  std::ptrdiff_t count_in(const std::vector<std::string>& cells) {
    if (entries_.empty()) return 0;
    ++row_;
    std::ptrdiff_t count = 0;
    for (const std::string& cell : cells) {
      const auto found = entries_.find(folded(cell));
      if (found != entries_.end() && std::exchange(found->second.last_row, row_) != row_) count += found->second.count;
    }
    return count;
  }

 private:
  struct Entry {
    std::ptrdiff_t count = 0;
    std::size_t last_row = 0;
  };

  std::unordered_map<std::string, Entry> entries_;
  std::size_t row_ = 0;
};

struct HeaderCandidate {
  /// From the header on.
  std::vector<SampleRow> rows;
  char delimiter = ',';
  HeaderScore score;
};

/// R's write.table gives the quoted names of the rows no place in the header.
bool lacks_name_of_row_names(const std::vector<SampleRow>& rows) {
  const auto is_named_row = [&](const SampleRow& row) { return row.starts_quoted && row.width == rows[0].width + 1; };
  return rows.size() > 1 && rows[0].starts_quoted && std::all_of(rows.begin() + 1, rows.end(), is_named_row) &&
         !rows[0].holds_values();
}

HeaderCandidate best_header(std::vector<SampleRow> rows, char delimiter, ExpectedNames& expected) {
  if (lacks_name_of_row_names(rows)) {
    rows[0].cells.insert(rows[0].cells.begin(), "");
    ++rows[0].width;
  }
  const bool only_comments = std::ranges::all_of(rows, &SampleRow::is_comment);
  std::map<std::size_t, std::size_t> widths;
  for (const SampleRow& row : rows) widths[row.width] += only_comments || !row.is_comment() ? 1 : 0;
  std::size_t commonest_width = 0;
  std::size_t agreeing = 0;
  for (const auto& [width, count] : widths) {
    if (count >= agreeing) std::tie(commonest_width, agreeing) = std::pair(width, count);
  }
  // Blank cells at a row's end are not among its names, so it may be that no row fills the commonest width.
  std::size_t full_width = 0;
  for (const SampleRow& row : rows) {
    if (row.cells.size() <= commonest_width) full_width = std::max(full_width, row.cells.size());
  }
  // A line that starts with "#" may be the header, as NumPy writes it, unless names follow.
  const auto first_plain = std::ranges::find_if_not(rows, &SampleRow::is_comment);
  const bool names_follow = first_plain != rows.end() && !first_plain->holds_values();
  HeaderCandidate best{.delimiter = delimiter};
  std::size_t position = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const bool is_note = rows[i].is_comment() && (names_follow || delimiter == RowParser::white_space);
    HeaderScore score{.expected_names = expected.count_in(rows[i].cells),
                      .is_full = rows[i].cells.size() == full_width && !is_note,
                      .has_several = rows[i].cells.size() > 1};
    if (score.is_full && commonest_width > 1) score.agreeing_rows = agreeing;
    score.is_delimited = score.agreeing_rows > 0 && delimiter != RowParser::white_space;
    if (score > best.score) std::tie(best.score, position) = std::pair(score, i);
  }
  rows.erase(rows.begin(), rows.begin() + static_cast<std::ptrdiff_t>(position));
  best.rows = std::move(rows);
  return best;
}

/// Adds a later row of a header to the names. pandas writes the name of the first column alone in the last row. Other
/// cells only tell apart columns whose names are the same so far.
void add_header_row(const std::vector<std::string>& cells, std::vector<std::string>& names) {
  if (cells.size() == 1 && names.size() > 1) {
    names[0] = cells[0];
    return;
  }
  std::unordered_map<std::string, int> counts;
  for (const std::string& name : names) ++counts[name];
  for (std::size_t i = 0; i < std::min(cells.size(), names.size()); ++i) {
    if (!cells[i].empty() && (names[i].empty() || counts[names[i]] > 1))
      names[i] += (names[i].empty() ? "" : "_") + cells[i];
  }
}

}  // namespace

bool is_value(const std::string& cell) {
  return parse_amount(cell) || parse_time(cell, "day_first") || parse_time(cell, "month_first");
}

FoundHeader find_header(std::string_view sample, const CsvDialect& dialect, std::span<const std::string> expected) {
  // Names that are made of several rows are in none of them.
  ExpectedNames names(dialect.columns.empty() && dialect.header_rows == 1 ? expected : expected.first(0));
  HeaderCandidate best;
  for (const char delimiter : dialect.delimiters) {
    HeaderCandidate candidate = best_header(sample_rows(sample, delimiter, dialect), delimiter, names);
    if (candidate.score > best.score) best = std::move(candidate);
  }
  if (best.rows.empty()) return {};
  if (!dialect.columns.empty()) return {{dialect.columns, best.delimiter, 0}, 0};
  FoundHeader found{{best.rows[0].cells, best.delimiter, best.rows[0].line}, best.rows[0].line};
  // A later file may do with fewer rows.
  for (std::int64_t i = 1; i < std::min(dialect.header_rows, std::ssize(best.rows)) && !best.rows[i].holds_values();
       ++i) {
    add_header_row(best.rows[i].cells, found.header.names);
    found.last_line = best.rows[i].line;
  }
  return found;
}

char find_delimiter(std::string_view sample, const CsvDialect& dialect) {
  std::pair<std::size_t, char> best{0, dialect.delimiters[0]};
  for (const char delimiter : dialect.delimiters) {
    // Spaces after a delimiter would make as many cells.
    if (delimiter == RowParser::white_space && best.first > 0) break;
    std::size_t cuts = 0;
    for (const SampleRow& row : sample_rows(sample, delimiter, dialect)) cuts += row.width - 1;
    if (cuts > best.first) best = {cuts, delimiter};
  }
  return best.second;
}

}  // namespace gyre
