#include "data/guess/survey.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "data/audio/sound.hpp"
#include "data/table/cells.hpp"
#include "data/table/csv_file.hpp"
#include "data/table/times.hpp"

namespace gyre {
namespace {

void add_cell(ColumnSurvey& column, const std::string& cell, double& last_number) {
  const std::size_t hash = std::hash<std::string>()(cell);
  column.changes += !column.cells.empty() && column.cells.back() != hash ? 1 : 0;
  column.cells.push_back(hash);
  if (is_missing(cell)) {
    ++column.missing;
    return;
  }
  ++column.present;
  if (const std::optional<Number> number = parse_number(cell)) {
    if (column.numbers++ == 0) column.first_number = number->value;
    column.whole_numbers += number->value == std::floor(number->value) ? 1 : 0;
    column.increments += number->value == last_number + 1 ? 1 : 0;
    last_number = number->value;
    return;
  }
  std::optional<Time> time = parse_time(cell, "day_first");
  if (!time) time = parse_time(cell, "month_first");
  if (time) ++(cell.find(':') <= 2 ? column.clock_times : column.dates);
  column.spaces += std::ranges::count(cell, ' ');
  column.sounds += names_sound(cell) ? 1 : 0;
}

}  // namespace

bool ColumnSurvey::is_named(std::initializer_list<std::string_view> names) const {
  return std::ranges::count(names, ascii_lower_case(name)) > 0;
}

bool names_sound(std::string_view path) {
  const std::string name = ascii_lower_case(path);
  const auto ends = [&](std::string_view extension) { return name.ends_with(extension); };
  return std::ranges::any_of(sound_extensions, ends);
}

TableSurvey::TableSurvey(const std::string& path, const Json& given) {
  CsvDialect dialect;
  if (const Json* encoding = given.find("encoding")) dialect.encoding = encoding->as_string();
  if (const Json* delimiter = given.find("delimiter")) dialect.delimiter = delimiter->as_string();
  if (const Json* names = given.find("columns")) dialect.columns = names->as<std::vector<std::string>>();
  std::vector<double> last_numbers;
  const auto take_row = [&](std::span<const std::string> cells, std::int64_t /*line*/) {
    for (std::size_t i = 0; i < columns.size(); ++i) add_cell(columns[i], cells[i], last_numbers[i]);
  };
  const auto take_header = [&](const CsvHeader& header) {
    const auto is_value = [](const std::string& cell) { return parse_number(cell) || parse_time(cell, "day_first"); };
    // pandas numbers columns that have no names.
    const bool is_numbered = header.names.size() > 1 &&
                             header.names.back() == message(header.names.size() - (header.names[0].empty() ? 2 : 1));
    has_header = header.line == 0 || is_numbered ||
                 2 * std::ranges::count_if(header.names, is_value) <= std::ssize(header.names);
    for (const std::string& name : header.names)
      columns.push_back({has_header ? name : message("column_", columns.size() + 1)});
    last_numbers.resize(columns.size());
    if (!has_header) take_row(header.names, header.line);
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
