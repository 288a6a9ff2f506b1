#include "data/table/account.hpp"

#include <algorithm>
#include <filesystem>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {
namespace {

std::string counted(std::int64_t count, const char* noun) { return message(count, ' ', noun, count == 1 ? "" : "s"); }

std::string describe_times(const DataTable& table) {
  const DataTable::Series* first = nullptr;
  const DataTable::Series* last = nullptr;
  for (const DataTable::Series& series : table.series) {
    if (series.begin == series.end) continue;
    if (first == nullptr || table.times[series.begin] < table.times[first->begin]) first = &series;
    if (last == nullptr || table.times[series.end - 1] > table.times[last->end - 1]) last = &series;
  }
  if (first == nullptr) return {};
  return message(
      ", from ", table.time_text(*first, first->begin), " to ", table.time_text(*last, last->end - 1), ", ",
      table.has_dates() ? table.calendars[0].describe() : message("in steps of ", table.step),
      table.calendars.size() > 1 ? message(" (the commonest of ", table.calendars.size(), " calendars)") : "");
}

std::string describe_missing(const PreparedTable& data) {
  std::int64_t count = 0;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < data.table.columns.size(); ++i) {
    const DataTable::Column& column = data.table.columns[i];
    const std::int64_t missing = data.missing_counts[i];
    if (column.unread || missing == 0) continue;
    count += missing;
    names.push_back(column.name);
  }
  return count == 0 ? "" : message("; ", counted(count, "missing value"), ", in ", first_names(names));
}

/// The fewest rows that give an example.
std::int64_t rows_of_example(const TableOptions& options, Reader::Purpose purpose) {
  const std::int64_t ahead = purpose == Reader::Purpose::predict && options.known.empty() ? 0 : options.horizon;
  const bool needs_window = !options.label.empty() || options.horizon > 0 || options.last_row_only;
  return ahead + (needs_window && !options.carry_state ? options.least_steps() : 1);
}

/// Points out a series whose name differs only in letter case from that of `series`.
std::string namesake_of(const DataTable::Series& series, const DataTable& table) {
  const std::string name = folded(series.name);
  const auto other = std::ranges::find_if(
      table.series, [&](const auto& each) { return each.name != series.name && folded(each.name) == name; });
  return other == table.series.end() ? "" : message(". There is also ", in_quotes(other->name), "; is it the same?");
}

}  // namespace

std::string first_names(const std::vector<std::string>& names, std::size_t most) {
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) text += (i > 0 ? ", " : "") + in_quotes(names[i]);
  return names.size() > most ? message(text, " and ", names.size() - most, " more") : text;
}

std::string summary_of(const PreparedTable& data, const TableOptions& options) {
  const DataTable& table = data.table;
  std::string text = message("read ", counted(table.rows_read, options.is_wide ? "value" : "row"), " of ",
                             table.paths.size() == 1 ? std::filesystem::path(table.paths[0]).filename().string()
                                                     : message(table.paths.size(), " files"),
                             ": ", table.series.size(), " series",
                             table.times.empty() ? ", in the order of the file" : describe_times(table));
  const auto add = [&](const Occurrences& some, const char* noun, const char* rest) {
    if (some.count == 0) return;
    text += message("; ", counted(some.count, noun), rest, some.count > 1 ? ", the first " : " ", some.first);
  };
  add(data.holidays, "holiday", "");
  add(data.gaps, "gap", "");
  add(table.notes, "line", " without data");
  text += describe_missing(data);
  if (data.unused_rows > 0) text += message("; ", counted(data.unused_rows, "row"), " after the split's end");
  if (!table.unused_columns.empty()) text += "; not used: " + first_names(table.unused_columns);
  return text;
}

void warn_of_short_runs(const PreparedTable& data, const TableOptions& options, Reader::Purpose purpose,
                        const Warn& warn) {
  const DataTable& table = data.table;
  const std::int64_t needed = rows_of_example(options, purpose);
  const std::int64_t observed =
      needed - (purpose == Reader::Purpose::predict && options.known.empty() ? 0 : options.horizon);
  std::vector<std::string> whole, unforecast;
  const DataTable::Series* first_whole = nullptr;
  Occurrences stretches;
  std::int64_t rows_of_whole = 0, rows_of_stretches = 0;
  for (const PreparedTable::Run& run : data.runs) {
    if (run.end - run.begin >= needed && run.inputs_end - run.begin >= observed) continue;
    const DataTable::Series& series = table.series[run.series];
    if (run.begin == series.begin && run.end == series.end) {
      if (whole.empty()) first_whole = &series;
      whole.push_back(series.name);
      rows_of_whole += run.end - run.begin;
      continue;
    }
    if (stretches.count++ == 0) stretches.first = table.location(series, run.begin);
    rows_of_stretches += run.end - run.begin;
    if (run.end == series.end) unforecast.push_back(series.name);
  }
  const std::string reason = message(" left out, as an example takes ", needed, " rows");
  if (first_whole != nullptr) {
    warn(message(table.location(*first_whole, first_whole->begin), ": ", whole.size(), " series of ",
                 counted(rows_of_whole, "row"), whole.size() == 1 ? " is" : " in all are", reason, ": ",
                 first_names(whole), namesake_of(*first_whole, table)));
  }
  if (stretches.count > 0) {
    warn(message(stretches.first, ": ", rows_of_stretches, " of ", table.rows(), " rows are", reason,
                 ", and they lie in shorter stretches (", stretches.count, " in all; the first begins here)"));
  }
  if (purpose == Reader::Purpose::predict && options.horizon > 0 && !unforecast.empty()) {
    warn(message("there is no forecast past the end of ", first_names(unforecast), ", as fewer than ", needed,
                 " rows follow the last gap; fill it"));
  }
}

}  // namespace gyre
