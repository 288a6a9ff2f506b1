#include "train/experiments/backtest_job.hpp"

#include <set>

#include "core/messages/message.hpp"
#include "core/options/plugin_types.hpp"
#include "data/table_split.hpp"
#include "io/files.hpp"
#include "model/file/float64_model.hpp"
#include "train/jobs/eval_job.hpp"
#include "train/jobs/train_job.hpp"
#include "train/loop/cluster.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_folds = 1000;

/// The config of all folds, without test files.
ConfigSource backtest_source(const BacktestJob& job, const Registry& registry, const Callbacks& callbacks) {
  if (job.folds < 1 || job.folds > max_folds) fail<InputError>("--folds must be from 1 to ", max_folds);
  if (job.config.file == "-") fail<InputError>("each fold reads the config anew, so name a file, and not -");
  const JobConfig config = JobConfig::load(job.config, registry);
  if (qualified_type(config.data) != "csv")
    config.data.fail("type", R"(a backtest moves through time, so it needs a table, of the type "csv")");
  if (config.data.given("valid")) {
    config.data.fail("valid", R"(a backtest moves the validation split with each fold, so that must be cut from the )"
                              R"(training files; give "split": {"valid": 0.1} instead)");
  }
  if (config.init.file && callbacks.on_warning)
    callbacks.on_warning(
        "every fold starts from train.init, whose weights may have seen the rows that the fold scores");
  ConfigSource source = job.config;
  if (config.data.given("test")) {
    source.overrides.emplace_back("data.test=null");
    if (callbacks.on_note) callbacks.on_note("the folds lie in the training files; the test files are not read");
  }
  return source;
}

/// The keys of the first row that a fold scores, such as its series and time.
Json first_scored_row(const EvalJob& job, const Registry& registry) {
  const std::shared_ptr<const Split> split = split_to_evaluate(job, load_float64_model(job.model), registry, {});
  const auto& table = dynamic_cast<const TableSplit&>(*split);
  const std::vector<std::string> names = table.key_names();
  const std::vector<std::string> values = table.key_values(0, 0, 0);
  Json row = Json::object();
  for (std::size_t i = 0; i < names.size(); ++i) row[names[i]] = values.at(i);
  return row;
}

/// Of the objects' numbers, and of those of the objects within them. Null where any fold has no value.
// NOLINTNEXTLINE(misc-no-recursion): the results of eval nest twice.
Json mean_scores(const std::vector<Json>& folds) {
  Json mean = Json::object();
  for (const std::string& key : folds.at(0).keys()) {
    std::vector<Json> values;
    for (const Json& fold : folds) values.push_back(fold.find(key) != nullptr ? fold.at(key) : Json());
    if (std::ranges::all_of(values, &Json::is_object)) {
      mean[key] = mean_scores(values);
    } else if (std::ranges::all_of(values, &Json::is_number)) {
      double sum = 0;
      for (const Json& value : values) sum += value.as_number();
      mean[key] = sum / static_cast<double>(values.size());
    } else if (values[0].is_number() || values[0].is_null()) {
      mean[key] = Json();
    }
  }
  return mean;
}

}  // namespace

std::optional<Json> run_backtest_job(const BacktestJob& job, const Registry& registry, const Callbacks& callbacks) {
  const ConfigSource source = backtest_source(job, registry, callbacks);
  const std::string folder = job.folder("backtest");
  const auto folder_of = [&](std::int64_t fold) { return path_in(folder, message("fold_", fold)); };
  for (std::int64_t fold = 1; fold <= job.folds; ++fold) RunFolder::check(folder_of(fold), job.existing);
  const std::string summary = path_in(folder, "backtest.json");
  std::set<std::string> warnings;
  std::int64_t fold = 1;
  Callbacks own = callbacks;
  own.on_warning = [&](const std::string& text) {
    if (warnings.insert(text).second && callbacks.on_warning) callbacks.on_warning(message("fold ", fold, ": ", text));
  };

  std::vector<Json> scores;
  Json folds = Json::array();
  for (; fold <= job.folds; ++fold) {
    if (callbacks.on_note) callbacks.on_note(message("fold ", fold, " of ", job.folds));
    TrainJob training{.config = source, .out = folder_of(fold), .existing = job.existing, .hardware = job.hardware};
    training.config.overrides.push_back(message("data.split.fold=[", fold, ',', job.folds, ']'));
    training.on_folder_ready = [&](const std::string& /*folder*/) { std::filesystem::remove(summary); };
    Cluster alone;
    try {
      if (run_train_job(training, registry, alone, own).training.reason == StopReason::requested) return std::nullopt;
    } catch (const InputError& error) {
      fail<InputError>("fold ", fold, " of ", job.folds, ": ", error.what());
    }
    const EvalJob scoring{.model = training.out, .split = "test", .hardware = job.hardware};
    const Json& found =
        scores.emplace_back(Json::parse(run_eval_job(scoring, registry, {.on_warning = own.on_warning})));
    Json entry{{"run", training.out}, {"first", first_scored_row(scoring, registry)}};
    for (const std::string& key : found.keys()) entry[key] = found.at(key);
    folds.push_back(std::move(entry));
  }
  Json result{{"folds", folds}, {"mean", mean_scores(scores)}};
  write_file(summary, result.pretty() + '\n');
  return result;
}

}  // namespace gyre
