#include "data/table/prepared.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/series_details.hpp"
#include "data/classes.hpp"
#include "data/missing.hpp"
#include "data/table/cells.hpp"

namespace gyre {
namespace {

bool is_nan(double value) { return std::isnan(value); }

}  // namespace

void spread_static_columns(DataTable& table, const TableOptions& options) {
  std::vector<std::string> names = options.statics;
  names.push_back(options.group());
  if (options.steps == 0) names.push_back(options.label);
  for (DataTable::Column& column : table.columns) {
    if (std::ranges::find(names, column.name) == names.end()) continue;
    for (const DataTable::Series& series : table.series) {
      double only = std::numeric_limits<double>::quiet_NaN();
      for (std::int64_t row = series.begin; row < series.end; ++row) {
        const double value = column.values[row];
        if (is_nan(only)) only = value;
        // A value that was computed for each row may differ in its last digits.
        if (is_nan(value) || static_cast<float>(value) == static_cast<float>(only)) continue;
        fail<InputError>(
            table.location(series, row), ": ", in_quotes(column.name),
            R"( changes here, but must have one value in a series; name the column that tells series apart in "series")",
            column.name == options.label ? R"(, or set "steps")" : "");
      }
      std::fill(column.values.begin() + series.begin, column.values.begin() + series.end, only);
    }
  }
}

void require_transformable(const DataTable& table, const RowParts& parts, const TableOptions& options) {
  if (options.transform.empty()) return;
  const double limit = TransformDetails{options.transform}.lower_limit();
  for (const std::string& name : options.targets) {
    const DataTable::Column& column = table.column(name);
    if (column.is_text) options.options.fail("transform", in_quotes(name) + " holds classes, not numbers");
    for (const DataTable::Series& series : table.series) {
      for (std::int64_t row = series.begin; row < series.end; ++row) {
        const double value = column.values[row];
        if (is_nan(value) || static_cast<float>(value) > limit || parts[row] == no_part) continue;
        fail<InputError>(table.location(series, row), ": ", in_quotes(name), " is ", value, ", and the transform ",
                         options.transform, " needs values above ", limit, "; train ",
                         value > -1 ? R"(with "transform": "log1p")" : R"(without "transform")",
                         R"(, or if it stands for a missing value, set "missing_marks")");
      }
    }
  }
}

PreparedTable::PreparedTable(DataTable from, RowParts row_parts, const TableOptions& options, TableFit fitted,
                             const DataContext& context)
    : table(std::move(from)), parts(std::move(row_parts)), fit(std::move(fitted)) {
  if (table.calendars.empty()) adopt_calendars(context);
  encode_texts(options, context);
  find_runs(options, find_missing(options), context);
  fill(options);
  for (const DataTable::Column& column : table.columns)
    missing_counts.push_back(std::ranges::count_if(column.values, is_nan));
  unused_rows = std::ranges::count(parts, no_part);
}

/// For a table that the model was not fitted to.
void PreparedTable::adopt_calendars(const DataContext& context) {
  // Models without calendars took months such as 202403 for numbers.
  if (table.has_dates() && !fit.time_is_date && fit.calendars.rules.empty() && table.styles[0].format == "%Y%m")
    return find_calendars(table, std::max(table.step, 28 * day_seconds), {});
  if (table.has_dates() != fit.time_is_date) {
    fail<InputError>(table.location(table.series[0], 0), ": the time is a ", table.has_dates() ? "date" : "number",
                     ", but those of training were ", fit.time_is_date ? "dates" : "numbers",
                     "; write it as they were");
  }
  std::vector<CalendarRule> known = fit.calendars.rules;
  if (known.empty() && fit.only_weekdays) known = {Calendar::monday_to_friday()};
  find_calendars(table, fit.time_step, known);
  if (table.times.empty() || table.rows() == std::ssize(table.series)) return;
  const DataTable::Series& first = table.series[0];
  const Calendar& calendar = table.calendars[first.calendar];
  const bool is_known = known.empty() || std::ranges::count(known, calendar.rule()) > 0;
  // With rows on Mondays and Thursdays, the usual step may be either.
  bool is_on_time = is_known && first.end - first.begin > 1 && calendar.rule() != CalendarRule();
  for (std::int64_t row = first.begin + 1; is_on_time && row < first.end; ++row)
    is_on_time = calendar.is_on_time(table.moment(row - 1), table.moment(row));
  if (std::abs(table.step / fit.time_step - 1) > 0.2 && !is_on_time) {
    context.warn(message(table.paths[0], ": rows are ", table.step, " apart in time, but those of training were ",
                         fit.time_step, " apart"));
  } else if (!is_known && calendar.describe() != Calendar(fit.time_step, known[0]).describe()) {
    context.warn(message(table.paths[0], ": rows come ", calendar.describe(), ", but those of training came ",
                         Calendar(fit.time_step, known[0]).describe()));
  }
}

const LargeVector<double>& PreparedTable::filled(const std::string& name) const {
  const auto found = filled_.find(name);
  return found != filled_.end() ? found->second : table.column(name).values;
}

void PreparedTable::encode_texts(const TableOptions& options, const DataContext& context) {
  for (DataTable::Column& column : table.columns) {
    if (!column.is_text || std::ranges::count(fit.columns, column.name, &ColumnFit::name) == 0) continue;
    const std::vector<int> positions = class_positions(column.texts, fit.column(column.name).values);
    const bool is_target = column.name == options.label || find_name(options.targets, column.name) >= 0;
    bool warned = column.unread;
    for (const DataTable::Series& series : table.series) {
      for (std::int64_t row = series.begin; row < series.end; ++row) {
        double& value = column.values[row];
        if (is_nan(value)) continue;
        const auto code = static_cast<std::size_t>(value);
        value = positions[code];
        if (value >= 0 || warned || parts[row] == no_part) continue;
        const std::string problem = message(table.location(series, row), ": training never saw ",
                                            in_quotes(column.texts[code]), " in ", in_quotes(column.name));
        if (is_target) fail<InputError>(problem, "; every class must be in the training split");
        context.warn(message(problem, "; such values ",
                             options.is_embedded(column.name) ? "get the label 0" : "set none of its channels"));
        warned = true;
      }
    }
  }
}

std::int64_t PreparedTable::inputs_end(const DataTable::Series& series, const TableOptions& options) const {
  const auto is_blank = [&](std::int64_t row) {
    const auto lacks = [&](const std::string& name) {
      return find_name(options.known, name) >= 0 || is_nan(table.column(name).values[row]);
    };
    return std::ranges::all_of(fit.inputs, lacks) && std::ranges::all_of(options.targets, lacks);
  };
  std::int64_t end = series.end;
  const bool observes =
      std::ranges::any_of(fit.inputs, [&](const std::string& name) { return find_name(options.known, name) < 0; });
  while (options.horizon > 0 && observes && end > series.begin && is_blank(end - 1)) --end;
  return end;
}

std::vector<bool> PreparedTable::find_missing(const TableOptions& options) const {
  std::vector<bool> dropped(table.lines.size());
  if (options.missing != "error" && options.missing != "drop") return dropped;
  for (const DataTable::Series& series : table.series) {
    const std::int64_t observed_end = inputs_end(series, options);
    for (const std::vector<std::string>* names : {&fit.inputs, &options.statics, &options.known}) {
      for (const std::string& name : *names) {
        const LargeVector<double>& values = table.column(name).values;
        for (std::int64_t row = series.begin; row < (names == &options.known ? series.end : observed_end); ++row) {
          if (!is_nan(values[row])) continue;
          if (options.missing == "drop") {
            dropped[row] = true;
          } else if (parts[row] != no_part) {
            fail<InputError>(
                table.location(series, row), ": the input ", in_quotes(name), " is missing", missing_remedy,
                table.column(name).is_text ? R"(; or, if NA or the like is a value, "missing_marks" to [])" : "");
          }
        }
      }
    }
  }
  return dropped;
}

std::vector<bool> PreparedTable::find_gaps(const TableOptions& options, const DataContext& context) {
  std::vector<bool> after_gap(table.lines.size());
  if (table.times.empty()) return after_gap;
  std::string first_gap;
  for (const DataTable::Series& series : table.series) {
    const Calendar& calendar = table.calendars[series.calendar];
    std::vector<std::int64_t> days_off;
    for (std::int64_t row = series.begin + 1; row < series.end; ++row) {
      after_gap[row] = calendar.is_gap(table.moment(row - 1), table.moment(row));
      if (!after_gap[row] || options.holidays == 0) continue;
      const std::optional<std::int64_t> days = calendar.days_off(table.moment(row - 1), table.moment(row));
      if (days && *days <= options.holidays) days_off.push_back(row);
    }
    // No market closes more often than once in two weeks. Rows that are absent so often are missing.
    const double fortnights = (table.times[series.end - 1] - table.times[series.begin]) / (14 * day_seconds);
    if (static_cast<double>(days_off.size()) > 3 + fortnights) days_off.clear();
    for (const std::int64_t row : days_off) {
      after_gap[row] = false;
      if (holidays.count++ == 0) holidays.first = "after " + table.time_text(series, row - 1);
    }
    for (std::int64_t row = series.begin + 1; row < series.end; ++row) {
      if (!after_gap[row] || gaps.count++ > 0) continue;
      gaps.first = "after " + table.time_text(series, row - 1);
      first_gap = message(table.location(series, row), ": there is a gap in time from ",
                          table.time_text(series, row - 1), " to ", table.time_text(series, row));
    }
  }
  if (gaps.count == 0 || options.gaps == "ignore") return std::vector<bool>(after_gap.size());
  if (options.gaps == "error") fail<InputError>(first_gap, R"(; fill it, or set "gaps" to "split" or "ignore")");
  context.warn(message(first_gap, " (", gaps.count, " in all); ",
                       options.steps == 0 ? "whole series run over gaps" : "no window spans one",
                       R"(. To take rows as they come, set "gaps": "ignore")"));
  return after_gap;
}

void PreparedTable::find_runs(const TableOptions& options, const std::vector<bool>& dropped,
                              const DataContext& context) {
  const bool whole_series = options.steps == 0;
  const LargeVector<double>* labels = options.label.empty() ? nullptr : &table.column(options.label).values;
  const auto label_changes = [&](std::int64_t row) {
    return labels != nullptr && (*labels)[row] != (*labels)[row - 1] &&
           !(is_nan((*labels)[row]) && is_nan((*labels)[row - 1]));
  };
  const auto dropped_count = std::count(dropped.begin(), dropped.end(), true);
  LargeVector<std::uint32_t> kept;
  std::int64_t count = 0;
  const std::vector<bool> after_gap = find_gaps(options, context);
  std::string first_dropped;
  for (DataTable::Series& series : table.series) {
    const std::int64_t observed_end = inputs_end(series, options);
    const std::int64_t begin = count;
    bool open = false;
    for (std::int64_t row = series.begin; row < series.end; ++row) {
      if (!whole_series && (after_gap[row] || dropped[row] || (row > series.begin && label_changes(row)))) open = false;
      if (dropped[row] && first_dropped.empty()) first_dropped = table.location(series, row);
      if (dropped[row]) continue;
      if (!std::exchange(open, true))
        runs.push_back({static_cast<std::size_t>(&series - table.series.data()), count, count, count});
      runs.back().end = ++count;
      if (row < observed_end) runs.back().inputs_end = count;
      if (dropped_count == 0) continue;
      kept.push_back(static_cast<std::uint32_t>(row));
      positions_.push_back(row - series.begin);
    }
    series.begin = begin;
    series.end = count;
  }
  if (dropped_count == 0) return;
  context.warn(
      message(first_dropped, ": dropped ", dropped_count, " rows with missing inputs, of which this is the first"));
  table.select_rows(kept);
  for (std::size_t i = 0; i < kept.size(); ++i) parts[i] = parts[kept[i]];
  parts.resize(kept.size());
}

void PreparedTable::fill(const TableOptions& options) {
  for (const ColumnFit& column : fit.columns) {
    const LargeVector<double>& values = table.column(column.name).values;
    const bool is_input = find_name(fit.inputs, column.name) >= 0 || find_name(options.known, column.name) >= 0 ||
                          find_name(options.statics, column.name) >= 0;
    if (!is_input || std::ranges::none_of(values, is_nan)) continue;
    LargeVector<double>& result = filled_[column.name] = values;
    const double neutral = column.values.empty() ? column.mean : -1;
    for (const DataTable::Series& series : table.series) {
      for (std::int64_t row = series.begin; row < series.end; ++row) {
        if (is_nan(result[row]))
          result[row] = options.missing == "previous" && row > series.begin ? result[row - 1] : neutral;
      }
    }
  }
}

}  // namespace gyre
