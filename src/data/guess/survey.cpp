#include "data/guess/survey.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/messages/message.hpp"
#include "data/audio/sound.hpp"
#include "data/table/cells.hpp"
#include "data/table/find_header.hpp"
#include "data/time/pattern.hpp"
#include "data/time/times.hpp"

namespace gyre {
namespace {

constexpr std::string_view digits = "0123456789";

/// Whether it has a year, or numbers that are parted as in a date, or a number and a month's name.
bool is_like_time(const std::string& cell) {
  constexpr std::size_t longest = 40;
  if (cell.size() > longest) return false;
  bool has_month = false;
  for (std::size_t at = 0, end = 0; at < cell.size(); at = std::max(end, at + 1)) {
    const bool in_number = digits.find(cell[at]) != std::string_view::npos;
    end = std::min(in_number ? cell.find_first_not_of(digits, at) : cell.find_first_of("0123456789 -/.,", at),
                   cell.size());
    const std::string_view item = std::string_view(cell).substr(at, end - at);
    const auto is_month = [&](std::string_view name) { return shared_letters(item, name) == item.size(); };
    has_month = has_month || (item.size() >= 3 && std::ranges::any_of(month_names, is_month));
    if (!in_number) continue;
    if (item.size() == 4 && (item.starts_with("19") || item.starts_with("20"))) return true;
    if (end + 1 < cell.size() && cell.find_first_of("/:", end) == end && cell.find_first_of(digits, end) == end + 1)
      return true;
  }
  return has_month && cell.find_first_of(digits) != std::string::npos;
}

/// Returns whether any format reads the cell.
bool add_to_readings(ColumnSurvey& column, const std::string& cell, bool is_number) {
  constexpr std::size_t patience = 20;
  if (column.readings.empty() && column.present <= (is_number ? 1 : patience)) {
    for (std::string& format : other_time_formats(cell)) column.readings.push_back({std::move(format)});
  }
  bool is_read = false;
  for (ColumnSurvey::Reading& reading : column.readings) {
    const std::optional<Time> time = parse_time(cell, reading.format);
    if (!time) continue;
    is_read = true;
    const double change = std::abs(time->value - std::exchange(reading.last, time->value));
    if (reading.cells++ == 0 || change == 0) continue;
    ++reading.changes;
    reading.short_changes += change < 200 * day_seconds ? 1 : 0;
  }
  std::erase_if(column.readings, [&](const auto& reading) { return column.present > 2 * reading.cells + patience; });
  return is_read;
}

void add_number(ColumnSurvey& column, const std::string& cell, double number) {
  const double step = number - std::exchange(column.last_number, number);
  if (column.numbers++ == 0) {
    column.first_number = column.least = column.greatest = number;
  } else {
    if (column.numbers == 2) column.first_step = step;
    column.increments += step == 1 ? 1 : 0;
    column.rises += step > 0 ? 1 : 0;
    column.falls += step < 0 ? 1 : 0;
    column.even_steps += step != 0 && std::abs(step / column.first_step - 1) < 1e-6 ? 1 : 0;
  }
  column.least = std::min(column.least, number);
  column.greatest = std::max(column.greatest, number);
  column.whole_numbers += number == std::floor(number) ? 1 : 0;
  const bool is_day = cell.size() == 8 && number > 19e6 && number < 21e6 && parse_time(cell, "%Y%m%d");
  column.compact_dates += is_day || month_of_number(number) ? 1 : 0;
  add_to_readings(column, cell, /*is_number=*/true);
}

void add_text(ColumnSurvey& column, const std::string& cell) {
  if (column.first_text.empty()) column.first_text = cell;
  const bool is_read_otherwise = add_to_readings(column, cell, /*is_number=*/false);
  if (const std::optional<Time> time = parse_time(cell, "auto")) {
    ++(time->kind == Time::Kind::clock ? column.clock_times : column.dates);
  } else if (is_read_otherwise) {
    ++column.dates;
    ++column.unclear_dates;
  } else if (is_like_time(cell)) {
    ++column.like_times;
  } else if (const std::size_t end = cell.find_first_not_of("0123456789.,-+$<> "); end > cell.find_first_of(digits)) {
    column.like_amounts += end == std::string::npos || cell.size() - end <= 4 ? 1 : 0;
  }
  column.spaces += std::ranges::count(cell, ' ');
  column.sounds += names_sound(cell) ? 1 : 0;
}

void add_cell(ColumnSurvey& column, const std::string& cell, const MissingMarks& given) {
  const std::size_t hash = std::hash<std::string>()(cell);
  column.changes += !column.cells.empty() && column.cells.back() != hash ? 1 : 0;
  column.cells.push_back(hash);
  const std::optional<Number> number = parse_amount(cell);
  const bool is_known_mark = number ? given.stands_for_missing(number->value) : given.among_numbers(cell);
  const bool is_dots = cell.size() <= 4 && cell.find_first_not_of(".-*") == std::string::npos;
  if (is_known_mark || is_dots || cell == "\u2013" || cell == "\u2014") {
    if (!is_known_mark) column.marks.insert(cell);
    column.blanks += cell.empty() ? 1 : 0;
    column.missing_words += !cell.empty() && given.among_text(cell) ? 1 : 0;
    ++column.missing;
    return;
  }
  if (column.present++ == 0) column.first_cell = cell;
  number ? add_number(column, cell, number->value) : add_text(column, cell);
}

}  // namespace

bool ColumnSurvey::is_named(std::initializer_list<std::string_view> names) const {
  return std::ranges::count(names, ascii_lower_case(name)) > 0;
}

bool ColumnSurvey::has_word(std::initializer_list<std::string_view> words) const {
  const auto is_small = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
  for (std::size_t begin = 0, end = 0; begin < name.size(); begin = std::max(end, begin + 1)) {
    for (end = begin; end < name.size() && is_capital(name[end]);) ++end;
    while (end < name.size() && is_small(name[end])) ++end;
    if (std::ranges::count(words, ascii_lower_case(name.substr(begin, end - begin))) > 0) return true;
  }
  return false;
}

bool names_sound(std::string_view path) {
  const std::string name = ascii_lower_case(path);
  const auto ends = [&](std::string_view extension) { return name.ends_with(extension); };
  return std::ranges::any_of(sound_extensions, ends);
}

TableSurvey::TableSurvey(std::string file, const Json& given) : path(std::move(file)) {
  const Options options(given, "gyre init", "data");
  const CsvDialect dialect(options);
  const MissingMarks marks(options);
  const auto take_row = [&](std::span<const std::string> cells, std::int64_t line) {
    constexpr std::size_t most_header_rows = 5;
    if (rows() == rows_of_words.size() && rows() < most_header_rows && std::ranges::none_of(cells, is_value))
      rows_of_words.emplace_back(line, std::vector(cells.begin(), cells.end()));
    for (std::size_t i = 0; i < columns.size(); ++i) add_cell(columns[i], cells[i], marks);
  };
  const auto take_header = [&](const CsvHeader& header) {
    const std::vector<std::string>& names = header.names;
    delimiter = header.delimiter;
    is_numbered = names.size() > 1 && names.back() == message(names.size() - (names[0].empty() ? 2 : 1)) &&
                  names[names[0].empty() ? 1 : 0] == "0";
    has_header = header.line == 0 || is_numbered || 2 * std::ranges::count_if(names, is_value) <= std::ssize(names);
    for (std::size_t i = 0; i < names.size(); ++i)
      columns.push_back({has_header ? header.name_of(i) : message("column_", i + 1), has_header && names[i].empty()});
    if (!has_header) take_row(names, header.line);
  };
  read_csv(path, dialect, {}, take_header, take_row);
  if (rows() == 0) fail<InputError>(path, ": holds no rows below its header");
  for (ColumnSurvey& column : columns) {
    std::vector<std::size_t> sorted = column.cells;
    std::ranges::sort(sorted);
    column.different = std::unique(sorted.begin(), sorted.end()) - sorted.begin();
  }
}

}  // namespace gyre
