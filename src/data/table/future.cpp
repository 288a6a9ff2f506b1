#include "data/table/future.hpp"

#include <algorithm>
#include <map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/table/account.hpp"
#include "data/table/cells.hpp"

namespace gyre {
namespace {

/// The series that get no forecast, under what is wrong with them and the remedy.
class UnforecastSeries {
 public:
  void add(const std::string& problem, const DataTable::Series& series) {
    names_[problem].push_back(series.name);
    ++count_;
  }

  std::int64_t count() const { return count_; }

  std::string list() const {
    constexpr std::size_t most = 100;
    std::string text;
    for (const auto& [problem, names] : names_) {
      text += message("\n  ", first_names(names, most), ": ", problem);
    }
    return text;
  }

 private:
  std::map<std::string, std::vector<std::string>> names_;
  std::int64_t count_ = 0;
};

/// In a daily job, a series whose new rows did not arrive would else pass for one with a forecast of tomorrow.
void warn_of_early_ends(const PreparedTable& data, const std::vector<TableWindow>& windows, const Warn& warn) {
  const DataTable& table = data.table;
  if (table.times.empty() || windows.empty()) return;
  const auto last_row = [](const TableWindow& window) { return window.begin + window.length - 1; };
  const auto end_of = [&](const TableWindow& window) { return table.times[last_row(window)]; };
  const TableWindow& latest = *std::ranges::max_element(windows, {}, end_of);
  std::vector<std::string> early;
  for (const TableWindow& window : windows) {
    if (end_of(latest) - end_of(window) > table.step / 2) early.push_back(table.series[window.run->series].name);
  }
  if (early.empty()) return;
  warn(message(early.size(), " of ", windows.size(), " series end before ",
               row_time(data, *latest.run, last_row(latest)),
               ", so their forecasts start earlier: ", first_names(early)));
}

}  // namespace

std::vector<TableWindow> last_windows(const PreparedTable& data, const TableOptions& options, bool partial,
                                      const Warn& warn) {
  const std::int64_t needed = options.carry_state ? 1 : options.least_steps();
  const std::int64_t known_rows = options.known.empty() ? 0 : options.horizon;
  // If all inputs are known in advance, nothing shows where the past ends but the length of the horizon.
  const bool observes =
      std::ranges::any_of(data.fit.inputs, [&](const std::string& name) { return find_name(options.known, name) < 0; });
  const std::string too_short =
      message("fewer than the ", needed, " rows of a window; add earlier rows, or ",
              options.min_steps ? "lower the limit with --set data.min_steps=N" : R"(train with "min_steps")");
  const std::string after_gap =
      message("fewer than ", needed, " rows since the last gap or dropped row; fill it, or add --set ",
              options.missing == "drop" ? "data.missing=previous or " : "", "data.gaps=ignore");
  const std::string without_future = message("the columns known in advance need ", known_rows,
                                             " more rows, with only those and the time, and without a gap");

  std::vector<TableWindow> windows;
  UnforecastSeries left_out;
  for (std::size_t i = 0; i < data.table.series.size(); ++i) {
    const DataTable::Series& series = data.table.series[i];
    const PreparedTable::Run* last = nullptr;
    for (const PreparedTable::Run& run : std::ranges::equal_range(data.runs, i, {}, &PreparedTable::Run::series)) {
      if (run.inputs_end > run.begin) last = &run;
    }
    if (last == nullptr) {
      left_out.add("no row has values", series);
      continue;
    }
    const std::int64_t end = observes ? last->inputs_end : last->end - known_rows;
    if (end - last->begin < needed) {
      left_out.add(last->begin > series.begin && end - series.begin >= needed ? after_gap : too_short, series);
    } else if (last->end - end < known_rows) {
      left_out.add(without_future, series);
    } else {
      const std::int64_t begin = options.carry_state ? last->begin : std::max(last->begin, end - options.steps);
      windows.push_back({last, begin, end - begin});
    }
  }
  warn_of_early_ends(data, windows, warn);
  if (left_out.count() == 0) return windows;
  const std::string text = message(data.table.paths.back(), ": ", left_out.count(), " of ", data.table.series.size(),
                                   " series cannot be forecast:", left_out.list());
  if (windows.empty()) throw InputError(text);
  if (!partial) throw InputError(text + "\nTo forecast only the others, add --partial.");
  warn(text);
  return windows;
}

}  // namespace gyre
