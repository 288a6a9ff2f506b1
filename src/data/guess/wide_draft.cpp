// Recognises tables with a series in each row.
#include <algorithm>
#include <cmath>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/text_decoder.hpp"
#include "data/files/text_file.hpp"
#include "data/guess/survey.hpp"
#include "data/table/find_header.hpp"
#include "data/table/wide.hpp"
#include "data/time/times.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

using Row = std::vector<std::string>;

/// Ends the reading of a file early.
struct EnoughRows {};

/// The first rows. Empty if the file is no table.
std::vector<Row> first_rows(const std::string& path, const Json& given) {
  constexpr std::size_t most_rows = 500, most_cells = 500'000;
  std::vector<Row> rows;
  std::size_t count = 0;
  const CsvDialect dialect(Options(given, "gyre init", "data"));
  try {
    read_ragged_csv(
        path, dialect, [](char) {},
        [&](std::span<const std::string> cells, std::int64_t /*line*/) {
          rows.emplace_back(cells.begin(), cells.end());
          count += cells.size();
          if (rows.size() == most_rows || (count > most_cells && rows.size() > 8)) throw EnoughRows();
        });
  } catch (const EnoughRows&) {
    return rows;
  } catch (const InputError&) {
    return {};
  }
  return rows;
}

/// Whether the names are one word with a number that counts up, as V2, V3 and V4.
bool are_numbered(std::span<const std::string> names) {
  const std::string word = names[0].substr(0, names[0].find_last_not_of("0123456789") + 1);
  const std::optional<double> first = parse_plain_number(names[0].substr(word.size()));
  for (std::size_t i = 0; first && i < names.size(); ++i) {
    if (names[i] != message(word, *first + static_cast<double>(i))) return false;
  }
  return first.has_value() && !word.empty();
}

void add_wide_options(std::size_t length, bool has_times, Draft& draft) {
  draft.set({"type", "csv", ""});
  draft.set({"layout", "wide", "each row is a series"});
  if (has_times) draft.set({"time", "time", "a name for the values' times"});
  draft.set({"horizon", 1, "the steps ahead that are predicted"});
  draft.set(window_for(length));
  draft.fallbacks.push_back(
      {"missing", "previous", R"(a missing input takes the value before it; or "mean" or "drop")"});
  draft.whole_numbers_are_classes = false;
}

std::size_t median_of(std::vector<std::size_t> lengths) {
  std::ranges::sort(lengths);
  return lengths.empty() ? 0 : lengths[lengths.size() / 2];
}

void draft_tsf(const std::string& path, const Json& given, Draft& draft) {
  const std::string text =
      read_encoded_text(path, encoding_option(Options(given, "gyre init", "data")), ignore_warning);
  std::vector<std::size_t> lengths;
  Row attributes;
  std::set<std::string_view> first_names;
  bool has_start = false;
  bool has_frequency = false;
  for (const std::string_view whole : lines_of(text)) {
    const std::string_view line = trimmed(whole);
    if (line.starts_with("@attribute")) {
      const Sentence words = words_of(line, /*punctuation=*/false);
      has_start = has_start || words.back() == "date";
      if (words.size() == 3 && words[2] == "string") attributes.push_back(words[1]);
    }
    has_frequency = has_frequency || line.starts_with("@frequency");
    if (line.empty() || line[0] == '@' || line[0] == '#') continue;
    lengths.push_back(1 + std::ranges::count(line, ','));
    first_names.insert(line.substr(0, line.find(':')));
  }
  add_wide_options(median_of(lengths), has_start && has_frequency, draft);
  if (first_names.size() < lengths.size()) draft.set({"series", attributes, "tells the series apart"});
  draft.set({"split", Json{{"valid", 0.1}, {"by", "rows"}}, "the end of each series, to choose the best weights"});
}

/// The format of the times in a header, if "auto" does not read them.
void add_time_format(const std::string& path, const Row& header, Draft& draft) {
  const std::string& last = header.back();
  if (parse_time(last, "auto")) return;
  std::vector<Choice> choices;
  for (const std::string& format : other_time_formats(last)) {
    const auto is_unread = [&](const std::string& name) {
      return !other_time_formats(name).empty() && !parse_time(name, format);
    };
    if (std::ranges::none_of(header, is_unread)) choices.push_back({{{"time_format", format}}, ""});
  }
  if (choices.empty()) return;
  // Dec-22 and Dec-23 may be days as well as years.
  const std::string format = choices[0].settings.at("time_format").as_string();
  const std::optional<Time> before = parse_time(header[header.size() - 2], format);
  if (choices.size() == 1 && before && std::abs(parse_time(last, format)->value - before->value) < 200 * day_seconds)
    return draft.set({"time_format", format, "that of the header"});
  choices.push_back({{{"time", Json()}}, "the columns are in order, the oldest first"});
  ask(path, message("times such as ", in_quotes(last), " are ambiguous"), choices);
}

/// The fewest of the first columns that give each row a name of its own; 0 if the first `most` do not.
std::size_t columns_of_name(std::span<const Row> rows, std::size_t most) {
  for (std::size_t count = 1; count <= most; ++count) {
    std::set<Row> names;
    for (const Row& row : rows)
      names.emplace(row.begin(), row.begin() + std::min<std::ptrdiff_t>(count, std::ssize(row)));
    const auto is_blank = [](const Row& name) { return std::ranges::all_of(name, &std::string::empty); };
    if (names.size() == rows.size() && std::ranges::none_of(names, is_blank)) return count;
  }
  return 0;
}

}  // namespace

bool draft_wide_table(const std::string& path, const Json& given, Draft& draft) {
  const Json* layout = given.find("layout");
  const bool is_told = layout != nullptr && *layout == Json("wide");
  if (layout != nullptr && !layout->is_null() && !is_told) return false;
  if (names_tsf(path)) {
    draft_tsf(path, given, draft);
    return true;
  }
  const std::vector<Row> all = first_rows(path, given);
  // Titles and notes are narrow.
  constexpr std::size_t least_width = 8;
  const auto top = std::ranges::find_if(all, [&](const Row& row) { return row.size() >= (is_told ? 3 : least_width); });
  if (top == all.end()) {
    if (is_told) add_wide_options(0, false, draft);
    return is_told;
  }
  const auto is_amount = [](const std::string& cell) { return parse_amount(cell) || is_missing(cell); };
  const bool has_times = holds_times(*top, "auto") && !is_value(top->front());
  const bool has_header = has_times || std::none_of(top->begin() + 1, top->end(), is_amount);
  const std::span<const Row> rows(top + (has_header ? 1 : 0), all.end());
  std::vector<std::size_t> lengths;
  for (const Row& row : rows) lengths.push_back(row.size() - 1);

  if (!is_told && !has_times) {
    // A few odd cells are left for the reader to point out.
    const auto is_series = [&](const Row& row) {
      return !is_value(row[0]) && other_time_formats(row[0]).empty() &&
             5 * std::count_if(row.begin() + 1, row.end(), is_amount) >= 4 * (std::ssize(row) - 1);
    };
    std::set<std::string_view> names;
    for (const Row& row : rows) names.insert(row[0]);
    if (rows.empty() || !std::ranges::all_of(rows, is_series) || names.size() < rows.size()) return false;
    if (has_header && !are_numbered(std::span(*top).subspan(1))) return false;
    // Rows that end at different columns are series, and so are those of the M4 files, whose names are in V1.
    const bool is_ragged = std::ranges::max(lengths) > std::ranges::min(lengths) + 2;
    if (!is_ragged && !(has_header && are_numbered(*top))) {
      ask(path, "each row is a name and then numbers",
          {{{{"layout", "wide"}}, "each row is a series"}, {{{"layout", "long"}}, "each row is a step"}});
    }
  }
  add_wide_options(median_of(lengths), has_times, draft);
  if (!has_times) return true;
  const Json* time = given.find("time");
  if (given.find("time_format") == nullptr && (time == nullptr || !time->is_null())) add_time_format(path, *top, draft);
  const auto is_time = [](const std::string& name) { return is_value(name) || !other_time_formats(name).empty(); };
  const std::size_t count = columns_of_name(rows, std::ranges::find_if(*top, is_time) - top->begin());
  const Row names(top->begin(), top->begin() + static_cast<std::ptrdiff_t>(count));
  if (count > 0 && !names[0].empty())
    draft.set({"series", count == 1 ? Json(names[0]) : Json(names), "tells the series apart"});
  return true;
}

}  // namespace gyre
