#include "train/report/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <set>

#include "core/messages/message.hpp"
#include "io/config.hpp"
#include "train/evaluation/metrics.hpp"
#include "train/report/chart.hpp"
#include "train/report/html.hpp"
#include "train/report/wording.hpp"
#include "train/run_folder/config_edits.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

struct RecordedRun {
  std::string name;
  std::vector<EvaluationRecord> history;
  EvaluationRecord best;
  std::string seed;
};

/// Runs whose configs differ only in the seed.
struct RunGroup {
  Json config;
  std::vector<RecordedRun> runs;

  std::string name() const {
    return runs.size() == 1 ? runs.front().name : message(runs.front().name, " and ", runs.size() - 1, " more");
  }
};

std::vector<RunGroup> read_groups(const std::vector<std::string>& folders) {
  namespace fs = std::filesystem;
  std::vector<RunGroup> groups;
  std::set<fs::path> seen;
  for (const std::string& folder : folders) {
    if (!fs::exists(path_in(folder, run_file::metrics))) {
      fail<InputError>(folder, " is not a run folder: it has no ", run_file::metrics);
    }
    if (!seen.insert(fs::canonical(folder)).second) continue;
    RecordedRun run{folder, read_history(path_in(folder, run_file::metrics)), {}};
    for (const EvaluationRecord& record : run.history) {
      if (record.best) run.best = record;
    }
    Json config = read_config(path_in(folder, run_file::config));
    if (const Json* seed = config.find("seed")) run.seed = seed->dump();
    config.erase("seed");
    auto group = std::ranges::find(groups, config, &RunGroup::config);
    if (group == groups.end()) group = groups.insert(group, RunGroup{config, {}});
    group->runs.push_back(std::move(run));
  }
  return groups;
}

std::string summary(const std::vector<double>& values, std::size_t runs) {
  if (values.empty()) return {};
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  for (const double value : values) mean += value / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  std::string text = score_text(mean);
  if (values.size() > 1) text += fmt::format(" ± {:.2g}", std::sqrt(squares / (count - 1)));
  return values.size() == runs ? text : message(text, " (", values.size(), " of ", runs, ')');
}

std::vector<double> best_scores_of(const RunGroup& group, Scores EvaluationRecord::* split, const std::string& name) {
  std::vector<double> values;
  for (const RecordedRun& run : group.runs) {
    if ((run.best.*split).contains(name)) values.push_back((run.best.*split).at(name));
  }
  return values;
}

/// Whether any config differs from the first in a way that `matters`.
bool differ(const std::vector<RunGroup>& groups, const std::function<bool(const ConfigEdit&)>& matters) {
  return std::ranges::any_of(groups, [&](const RunGroup& group) {
    return std::ranges::any_of(config_edits(groups.front().config, group.config), matters);
  });
}

/// The runs' own `best_metric`, if they share one that means the same in all. Else a usual one that they all have.
/// Empty if there is none.
std::string ranking_metric(const std::vector<RunGroup>& groups) {
  std::set<std::string> chosen;
  std::optional<std::vector<std::string>> shared;
  for (const RunGroup& group : groups) {
    const EvaluationRecord& best = group.runs.front().best;
    if (best.valid.empty()) continue;
    const Json* train = group.config.find("train");
    const Json* own = train != nullptr ? train->find("best_metric") : nullptr;
    chosen.insert(own != nullptr && own->is_string() ? own->as_string() : "loss");
    if (!shared) shared = score_names({best}, &EvaluationRecord::valid);
    std::erase_if(*shared, [&](const std::string& name) { return !best.valid.contains(name); });
  }
  if (!shared) return {};
  std::erase_if(*shared, [&](const std::string& name) {
    return differ(groups, [&](const ConfigEdit& edit) { return changes_metric(edit, name, groups.front().config); });
  });
  const auto is_shared = [&](const std::string& name) { return std::ranges::count(*shared, name) > 0; };
  if (chosen.size() == 1 && is_shared(*chosen.begin())) return *chosen.begin();
  const std::string usual = main_metric("loss", *shared);
  return is_shared(usual) ? usual : "";
}

/// Infinite without a score.
double mean_cost(const RunGroup& group, const std::string& metric) {
  const std::vector<double> values = best_scores_of(group, &EvaluationRecord::valid, metric);
  double sum = 0;
  for (const double value : values) sum += as_cost(metric, value);
  return values.empty() || std::isnan(sum) ? std::numeric_limits<double>::infinity()
                                           : sum / static_cast<double>(values.size());
}

/// Adds each value within `json` under its path, but for nulls. A list of numbers or names is one value.
// NOLINTNEXTLINE(misc-no-recursion): JSON nests no deeper than `Json::max_depth`.
void flatten_config(const Json& json, const std::string& path, std::map<std::string, std::string>& values) {
  if (json.is_object()) {
    for (const std::string& key : json.keys())
      flatten_config(json.at(key), path.empty() ? key : message(path, '.', key), values);
  } else if (json.is_array() && std::ranges::any_of(json.items(), &Json::is_object)) {
    for (std::size_t i = 0; i < json.items().size(); ++i) {
      const Json* name = json.items()[i].find("name");
      flatten_config(json.items()[i],
                     message(path, '.', name != nullptr && name->is_string() ? name->as_string() : message(i)), values);
    }
  } else if (!json.is_null()) {
    values[path] = json.is_string() ? json.as_string() : json.dump();
  }
}

/// A column for each option that differs, under its path for --set, unless those are too many to read.
void add_setting_columns(Table& table, const std::vector<RunGroup>& groups) {
  constexpr std::size_t most_columns = 5;
  std::vector<std::map<std::string, std::string>> values(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) flatten_config(groups[i].config, {}, values[i]);
  const auto value_at = [&](std::size_t i, const std::string& path) {
    return values[i].contains(path) ? values[i].at(path) : "none";
  };
  std::set<std::string> paths;
  for (std::size_t i = 1; i < groups.size(); ++i) {
    for (const std::size_t owner : {std::size_t{0}, i}) {
      for (const auto& [path, value] : values[owner]) {
        if (value_at(0, path) != value_at(i, path) && path != "data_dir") paths.insert(path);
      }
    }
  }
  if (paths.size() > most_columns) return;
  for (const std::string& path : paths) {
    table.header.push_back(path);
    for (std::size_t i = 0; i < groups.size(); ++i) table.rows[i].push_back(value_at(i, path));
  }
}

/// The groups are in order already. Equal scores share a rank.
Table ranking_table(const std::vector<RunGroup>& groups, const std::string& metric) {
  Table table{{"rank", "run"}, {}, 2};
  std::size_t rank = 1;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const double cost = mean_cost(groups[i], metric);
    if (i > 0 && cost != mean_cost(groups[i - 1], metric)) rank = i + 1;
    table.rows.push_back({std::isinf(cost) ? "none" : message(rank), groups[i].name()});
  }
  const auto add_column = [&](const char* title, Scores EvaluationRecord::* split, const std::string& name) {
    if (std::ranges::all_of(groups, [&](const RunGroup& group) { return best_scores_of(group, split, name).empty(); }))
      return;
    table.header.push_back(message(title, ' ', name));
    for (std::size_t i = 0; i < groups.size(); ++i)
      table.rows[i].push_back(summary(best_scores_of(groups[i], split, name), groups[i].runs.size()));
  };
  // A loss says little to a reader.
  const std::string usual = main_metric(metric, score_names({groups[0].runs[0].best}, &EvaluationRecord::valid));
  add_column("valid", &EvaluationRecord::valid, metric);
  if (usual != metric) add_column("valid", &EvaluationRecord::valid, usual);
  add_column("test", &EvaluationRecord::test, usual);
  add_setting_columns(table, groups);
  return table;
}

/// What makes the ranking mean less than it seems to. Empty if nothing does.
std::string ranking_caveat(const std::vector<RunGroup>& groups, const std::string& metric) {
  if (metric.empty()) return "The runs share no validation score that measures the same, so they are not ranked.";
  const bool same_data = !differ(groups, [](const ConfigEdit& edit) {
    constexpr std::array sections{"data.valid",   "data.split", "data.targets",      "data.label",
                                  "data.horizon", "data.train", "data.continued_by", "data.unit"};
    return std::ranges::any_of(sections, [&](const char* section) { return edit.within(section); });
  });
  return same_data ? ""
                   : "The runs differ in their data or its splits, so their scores may not be on the same targets.";
}

void add_score_rows(Table& table, const std::vector<RunGroup>& groups, const std::string& split_name,
                    Scores EvaluationRecord::* split) {
  std::vector<EvaluationRecord> bests;
  for (const RunGroup& group : groups) {
    for (const RecordedRun& run : group.runs) bests.push_back(run.best);
  }
  for (const std::string& name : score_names(bests, split)) {
    if (split == &EvaluationRecord::train && name != "loss") continue;
    std::vector<std::string>& row = table.rows.emplace_back(1, message(split_name, ' ', name));
    for (const RunGroup& group : groups) row.push_back(summary(best_scores_of(group, split, name), group.runs.size()));
  }
}

Table score_table(const std::vector<RunGroup>& groups) {
  Table table{{"run"}, {{"seeds"}, {"best epoch"}}};
  for (const RunGroup& group : groups) {
    std::string seeds;
    std::vector<double> epochs;
    for (const RecordedRun& run : group.runs) {
      seeds += (seeds.empty() ? "" : ", ") + run.seed;
      if (run.best.best) epochs.push_back(run.best.epoch);
    }
    table.header.push_back(group.name());
    table.rows[0].push_back(seeds);
    table.rows[1].push_back(summary(epochs, group.runs.size()));
  }
  add_score_rows(table, groups, "train", &EvaluationRecord::train);
  add_score_rows(table, groups, "valid", &EvaluationRecord::valid);
  add_score_rows(table, groups, "test", &EvaluationRecord::test);
  return table;
}

Table differences(const std::vector<RunGroup>& groups) {
  Table table{{"run", "against " + groups.front().runs.front().name}, {}, 2};
  for (const RunGroup& group : groups) {
    for (const ConfigEdit& edit : config_edits(groups.front().config, group.config)) {
      table.rows.push_back({group.runs.front().name, edit.describe()});
    }
  }
  return table;
}

void add_charts(std::vector<Chart>& charts, const std::vector<RunGroup>& groups, const std::string& split_name,
                Scores EvaluationRecord::* split) {
  std::vector<EvaluationRecord> records;
  for (const RunGroup& group : groups) {
    for (const RecordedRun& run : group.runs) records.insert(records.end(), run.history.begin(), run.history.end());
  }
  for (const std::string& name : score_names(records, split)) {
    Chart chart{message(split_name, ' ', name), "epoch", {}};
    for (std::size_t i = 0; i < groups.size(); ++i) {
      for (const RecordedRun& run : groups[i].runs) {
        const bool first = &run == &groups[i].runs.front();
        chart.series.push_back(score_curve(first ? groups[i].name() : "", run.history, split, name));
        chart.series.back().colour = static_cast<int>(i);
      }
    }
    charts.push_back(std::move(chart));
  }
}

}  // namespace

RunComparison compare_runs(const std::vector<std::string>& folders) {
  std::vector<RunGroup> groups = read_groups(folders);
  const Table edits = differences(groups);
  const std::string metric = ranking_metric(groups);
  std::ranges::stable_sort(groups, {}, [&](const RunGroup& group) { return mean_cost(group, metric); });
  RunComparison comparison;
  std::string body =
      "<p>The scores of each run's best weights. Runs that differ only in their seed count as one, with "
      "the mean and the standard deviation.</p>\n";
  if (groups.size() > 1 && !metric.empty()) {
    const Table ranking = ranking_table(groups, metric);
    comparison.text = ranking.text() + '\n';
    body += ranking.html();
  }
  if (const std::string caveat = ranking_caveat(groups, metric); groups.size() > 1 && !caveat.empty()) {
    comparison.text += caveat + "\n\n";
    body += message("<p class=\"warning\">", caveat, "</p>\n");
  }

  std::vector<Chart> charts;
  // With more runs than colours, no curve could be told from another.
  const bool draws_all = metric.empty() || std::ssize(groups) <= Chart::colours;
  const std::vector<RunGroup> drawn(groups.begin(), draws_all ? groups.end() : groups.begin() + Chart::colours);
  add_charts(charts, drawn, "valid", &EvaluationRecord::valid);
  add_charts(charts, drawn, "train", &EvaluationRecord::train);
  const auto others = std::ranges::stable_partition(
      charts, [&](const Chart& chart) { return chart.title == "valid " + metric || chart.title == "train loss"; });
  body += message("<h2>Curves", draws_all ? "" : message(" of the best ", drawn.size()), "</h2>\n",
                  chart_grid({charts.begin(), others.begin()}));
  const Table scores = score_table(groups);
  comparison.text += scores.text();
  body += "<h2>All scores</h2>\n" + scores.html();
  if (groups.size() > 1) {
    comparison.text += '\n' + edits.text();
    body += "<h2>Differences</h2>\n" + edits.html();
  }
  comparison.html =
      html_page("Runs compared", body + folded("More curves", chart_grid({others.begin(), others.end()})), false);
  return comparison;
}

}  // namespace gyre
