// Sorts the rows of a table into series, and finds their calendars.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/table/table.hpp"

namespace gyre {
namespace {

/// A number for each row's series, in the order of their first rows. Empty if no column names them.
LargeVector<std::uint32_t> series_numbers(const DataTable& table, const TableOptions& options) {
  LargeVector<std::uint32_t> numbers(options.series.empty() ? 0 : table.lines.size());
  for (const std::string& name : options.series) {
    const LargeVector<double>& codes = table.column(name).values;
    std::map<std::pair<std::uint32_t, double>, std::uint32_t> known;
    for (std::size_t row = 0; row < numbers.size(); ++row) {
      const double code = std::isnan(codes[row]) ? -1 : codes[row];
      numbers[row] = known.try_emplace({numbers[row], code}, known.size()).first->second;
    }
  }
  return numbers;
}

/// By series and time, and else as they are. They count up from the first. Dealing them out to their series reads and
/// writes in order, which a table on disk needs, and mostly leaves nothing to sort.
void sort_rows(std::span<std::uint32_t> rows, const LargeVector<std::uint32_t>& numbers,
               const LargeVector<double>& times) {
  const std::uint32_t first = rows[0];
  const auto number = [&](std::size_t i) { return numbers.empty() ? 0 : numbers[first + i]; };
  // For each series its size, then its start, and at last its end.
  std::map<std::uint32_t, std::size_t> places;
  for (std::size_t i = 0; i < rows.size(); ++i) ++places[number(i)];
  std::size_t begin = 0;
  for (auto& [series, place] : places) place = std::exchange(begin, begin + place);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[places[number(i)]++] = first + static_cast<std::uint32_t>(i);
  if (times.empty()) return;
  const auto key = [&](std::uint32_t row) { return std::pair(times[row], row); };
  begin = 0;
  for (const auto& [series, end] : places) {
    const std::span<std::uint32_t> own = rows.subspan(begin, end - begin);
    if (!std::ranges::is_sorted(own, {}, key)) std::ranges::sort(own, {}, key);
    begin = end;
  }
}

/// Some of several columns may be blank, as the province of a small country is.
DataTable::Series series_at(const DataTable& table, const TableOptions& options, const DataTable::Series& file,
                            std::int64_t row) {
  DataTable::Series series{.name = options.series.empty() ? file.name : "", .file = file.file};
  for (const std::string& name : options.series) {
    const DataTable::Column& column = table.column(name);
    const double code = column.values[row];
    series.keys.push_back(std::isnan(code) ? "" : column.texts[static_cast<std::size_t>(code)]);
    series.name += (series.keys.size() > 1 ? "/" : "") + series.keys.back();
  }
  if (!series.keys.empty() && std::ranges::all_of(series.keys, &std::string::empty))
    fail<InputError>(table.location(file, row), ": ", in_quotes(options.series[0]), " is blank");
  return series;
}

/// The median distance in time, of up to some thousands spread over the table.
double median_interval(const DataTable& table) {
  std::vector<double> steps;
  const std::int64_t every = 1 + table.rows() / 10007;
  for (const DataTable::Series& series : table.series) {
    for (std::int64_t row = series.begin + 1; row < series.end; row += every)
      steps.push_back(Calendar::interval(table.moment(row - 1), table.moment(row)));
  }
  if (steps.empty()) return 1;
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, middle);
  // A double holds a date only to some tenths of a microsecond, which many steps would add up.
  return table.has_dates() && *middle > 1e-4 ? std::round(*middle * 1e6) / 1e6 : *middle;
}

}  // namespace

void sort_into_series(DataTable& table, const TableOptions& options, const Warn& warn) {
  const LargeVector<std::uint32_t> numbers = series_numbers(table, options);
  const auto key = [&](std::uint32_t row) {
    return std::pair(numbers.empty() ? 0 : numbers[row], table.times.empty() ? 0 : table.times[row]);
  };
  const auto before = [&](std::uint32_t a, std::uint32_t b) { return key(a) < key(b); };
  LargeVector<std::uint32_t> order(table.lines.size());
  std::iota(order.begin(), order.end(), 0);
  std::int64_t kept = 0;
  std::string first_duplicate;
  for (const DataTable::Series& file : std::exchange(table.series, {})) {
    const std::span<std::uint32_t> rows = std::span(order).subspan(file.begin, file.end - file.begin);
    if (!std::ranges::is_sorted(rows, before)) sort_rows(rows, numbers, table.times);
    const std::int64_t first = kept;
    for (const std::uint32_t row : rows) {
      if (kept == first || key(order[kept - 1]).first != key(row).first) {
        table.series.push_back(series_at(table, options, file, row));
        table.series.back().begin = kept;
      } else if (!table.times.empty() && key(order[kept - 1]) == key(row)) {
        if (first_duplicate.empty()) {
          first_duplicate = message(table.location(file, row), ": the time ", table.time_text(file, row),
                                    " is also on line ", table.lines[order[kept - 1]]);
        }
        if (options.duplicates == "error") {
          fail<InputError>(first_duplicate,
                           R"(; name all the columns that tell series apart in "series", or set "duplicates")");
        }
        if (options.duplicates == "last") order[kept - 1] = row;
        continue;
      }
      order[kept] = row;
      table.series.back().end = ++kept;
    }
  }
  if (kept < table.rows()) {
    warn(message(first_duplicate, "; ", table.rows() - kept, " of ", table.rows(),
                 R"( rows are left out, as "duplicates")", " keeps the ", options.duplicates,
                 R"(. If they are other series, name their columns in "series")"));
  }
  order.resize(kept);
  if (kept < table.rows() || !std::ranges::is_sorted(order)) table.select_rows(order);
  if (!table.times.empty()) table.step = median_interval(table);
}

void find_calendars(DataTable& table, double step, std::vector<CalendarRule> known) {
  table.calendars = {Calendar(step)};
  if (!table.has_dates() || !(step >= 1)) return;
  std::vector<Timeline> timelines;
  for (const DataTable::Series& series : table.series) {
    const auto part = [&]<class T>(const LargeVector<T>& all) {
      return all.empty() ? std::span<const T>() : std::span(all).subspan(series.begin, series.end - series.begin);
    };
    timelines.push_back({part(table.times), part(table.offsets)});
  }
  LearnedCalendars learned = learn_calendars(timelines, step, std::move(known));
  table.calendars = std::move(learned.calendars);
  for (std::size_t i = 0; i < table.series.size(); ++i) table.series[i].calendar = learned.of_series[i];
}

}  // namespace gyre
