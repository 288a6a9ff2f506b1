#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/table/prepared.hpp"

namespace gyre {
namespace {

bool is_share(const Json& cut) { return cut.is_number() && cut.as_number() > 0 && cut.as_number() < 1; }

/// The folds of a backtest share out the test split; or else as many rows as validation has, or the last fifth. Each is
/// at least a horizon long, and has a validation split of the usual length before it.
std::array<std::int64_t, 3> fold_borders(const TableOptions& options, const std::array<std::int64_t, 3>& usual) {
  const auto [valid, test, end] = usual;
  const std::int64_t held_out = end > test ? end - test : test > valid ? test - valid : end / 5;
  const std::int64_t length = std::max({held_out / options.fold[1], options.horizon, std::int64_t{1}});
  const std::int64_t origin = end - (options.fold[1] - options.fold[0] + 1) * length;
  std::array moved{origin - (test - valid), origin, origin + length};
  for (std::int64_t& border : moved) border = std::max<std::int64_t>(border, 0);
  return moved;
}

/// Where valid and test begin and end among `count` items. `locate` gives the position of a cut that is no share.
std::array<std::int64_t, 3> borders(const TableOptions& options, std::int64_t count,
                                    const std::function<std::int64_t(std::size_t)>& locate) {
  const auto& cuts = options.cuts;
  std::array<std::int64_t, 3> result{};
  const std::int64_t end = result[2] = cuts[2].is_null() ? count : locate(2);
  auto border = static_cast<double>(end);
  for (const std::size_t i : {1, 0}) {
    if (is_share(cuts[i])) {
      border -= cuts[i].as_number() * static_cast<double>(end);
    } else if (!cuts[i].is_null()) {
      const auto located = static_cast<double>(locate(i));
      if (located > border) options.split.fail({}, "valid must begin before test, and both before the end");
      border = located;
    }
    // The margin keeps a share such as 0.7 of 10 from being rounded down to 6.
    result[i] = static_cast<std::int64_t>(std::max(border, 0.0) + 1e-6);
  }
  return options.fold.empty() ? result : fold_borders(options, result);
}

template <class T>
std::uint8_t part_at(const std::array<T, 3>& limits, T position) {
  return static_cast<std::uint8_t>(std::ranges::upper_bound(limits, position) - limits.begin());
}

std::int64_t locate(const DataTable& table, const TableOptions& options, std::size_t cut, std::span<const double> times,
                    std::int64_t count) {
  const Json& value = options.cuts[cut];
  if (!value.is_string())
    return std::clamp<std::int64_t>(value.as_integer() + (value.as_integer() < 0 ? count : 0), 0, count);
  const std::string& text = value.as_string();
  std::optional<Time> time = parse_time(text, table.has_dates() ? "auto" : "number");
  const auto is_unclear = [&] {
    return !time || time->order == Time::Order::ambiguous || (table.has_dates() && time->kind == Time::Kind::number);
  };
  // A year, or else a time as the file writes it.
  if (is_unclear() && text.size() == 4) time = parse_time(text, "%Y");
  if (is_unclear()) time = parse_time(text, table.styles[0].format);
  if (is_unclear()) {
    options.split.fail(std::array{"valid", "test", "end"}[cut], table.has_dates()
                                                                    ? R"(expected a date such as "2024-01-31")"
                                                                    : "expected a number, as in the time column");
  }
  return std::ranges::lower_bound(times, time->value) - times.begin();
}

void split_each_series(const DataTable& table, const TableOptions& options, RowParts& parts) {
  for (const DataTable::Series& series : table.series) {
    const std::int64_t count = series.end - series.begin;
    const auto times =
        table.times.empty() ? std::span<const double>() : std::span(table.times).subspan(series.begin, count);
    const auto limits =
        borders(options, count, [&](std::size_t cut) { return locate(table, options, cut, times, count); });
    for (std::int64_t row = 0; row < count; ++row) parts[series.begin + row] = part_at(limits, row);
  }
}

/// All series are cut at the same moments, so that none is trained on another's future.
void split_at_times(const DataTable& table, const TableOptions& options, RowParts& parts) {
  // Series mostly share their times, so that the distinct ones are far fewer than the rows.
  LargeVector<double> times;
  std::size_t distinct = 0;
  for (const DataTable::Series& series : table.series) {
    times.append(table.times.slice(series.begin, series.end - series.begin));
    if (times.size() < 2 * distinct && &series != &table.series.back()) continue;
    std::ranges::sort(times);
    distinct = std::unique(times.begin(), times.end()) - times.begin();
    times.resize(distinct);
  }
  const std::int64_t count = std::ssize(times);
  const auto positions =
      borders(options, count, [&](std::size_t cut) { return locate(table, options, cut, times, count); });
  times.push_back(std::numeric_limits<double>::infinity());
  const std::array limits{times[positions[0]], times[positions[1]], times[positions[2]]};
  for (std::size_t row = 0; row < parts.size(); ++row) parts[row] = part_at(limits, table.times[row]);
}

/// By name, so that the order of the rows is of no account. Each class gives its share of the series.
void split_whole_series(const DataTable& table, const TableOptions& options, RowParts& parts) {
  const auto text_of = [&](const std::string& name, const DataTable::Series& series) {
    const DataTable::Column& column = table.column(name);
    const double value = column.values[series.begin];
    if (std::isnan(value)) return std::string();
    if (column.is_text) return column.texts[static_cast<std::size_t>(value)];
    return message(static_cast<double>(static_cast<float>(value)));
  };
  const std::string group = options.group();
  std::map<std::string, std::map<std::pair<std::size_t, std::string>, std::vector<const DataTable::Series*>>> classes;
  for (const DataTable::Series& series : table.series) {
    const std::string name = group.empty() ? series.name : text_of(group, series);
    classes[group.empty() && !options.label.empty() ? text_of(options.label, series) : ""][{name.size(), name}]
        .push_back(&series);
  }
  for (const auto& [label, groups] : classes) {
    auto limits = borders(options, std::ssize(groups), {});
    for (std::int64_t& limit : limits) limit = std::max<std::int64_t>(limit, 1);
    std::int64_t position = 0;
    for (const auto& [name, members] : groups) {
      for (const DataTable::Series* series : members)
        std::fill(parts.begin() + series->begin, parts.begin() + series->end, part_at(limits, position));
      ++position;
    }
  }
}

}  // namespace

RowParts split_rows(const DataTable& table, const TableOptions& options) {
  RowParts parts(table.lines.size());
  if (options.split_by == "time" && !table.times.empty() && table.series.size() > 1) {
    split_at_times(table, options, parts);
  } else if (options.split_by == "time" || options.split_by == "rows" ||
             (options.split_by_default && table.series.size() == 1)) {
    split_each_series(table, options, parts);
  } else {
    split_whole_series(table, options, parts);
  }
  return parts;
}

}  // namespace gyre
