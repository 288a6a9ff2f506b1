#include "train/report/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "core/messages/message.hpp"
#include "io/config.hpp"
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

void add_score_rows(Table& table, const std::vector<RunGroup>& groups, const std::string& split_name,
                    Scores EvaluationRecord::* split) {
  std::vector<EvaluationRecord> bests;
  for (const RunGroup& group : groups) {
    for (const RecordedRun& run : group.runs) bests.push_back(run.best);
  }
  for (const std::string& name : score_names(bests, split)) {
    if (split == &EvaluationRecord::train && name != "loss") continue;
    std::vector<std::string>& row = table.rows.emplace_back(1, message(split_name, ' ', name));
    for (const RunGroup& group : groups) {
      std::vector<double> values;
      for (const RecordedRun& run : group.runs) {
        if ((run.best.*split).contains(name)) values.push_back((run.best.*split).at(name));
      }
      row.push_back(summary(values, group.runs.size()));
    }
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
  const std::vector<RunGroup> groups = read_groups(folders);
  const Table scores = score_table(groups);
  RunComparison comparison{scores.text(), {}};
  std::string body =
      "<p>The scores of each run's best weights. Runs that differ only in their seed share a column, with ";
  body += "the mean and the standard deviation.</p>\n" + scores.html();
  if (groups.size() > 1) {
    const Table table = differences(groups);
    comparison.text += '\n' + table.text();
    body += "<h2>Differences</h2>\n" + table.html();
  }
  std::vector<Chart> charts;
  add_charts(charts, groups, "valid", &EvaluationRecord::valid);
  add_charts(charts, groups, "train", &EvaluationRecord::train);
  comparison.html = html_page("Runs compared", body + "<h2>Curves</h2>\n" + chart_grid(charts), false);
  return comparison;
}

}  // namespace gyre
