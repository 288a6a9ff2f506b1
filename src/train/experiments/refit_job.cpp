#include "train/experiments/refit_job.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/messages/message.hpp"
#include "train/jobs/job_messages.hpp"
#include "train/report/wording.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

using Overrides = std::vector<std::string>;

EvaluationRecord best_record_of(const std::string& run) {
  if (!std::filesystem::exists(path_in(run, run_file::metrics)))
    fail<InputError>(run, " is not a run folder: it has no ", run_file::metrics);
  std::optional<EvaluationRecord> best;
  for (const EvaluationRecord& record : read_history(path_in(run, run_file::metrics))) {
    if (record.best) best = record;
  }
  if (!best) fail<InputError>(run, " has no best weights yet; go on with gyre train --resume");
  return *best;
}

/// The settings in place of those that need a validation set.
Overrides fixed_choices(const JobConfig& config, const EvaluationRecord& best, const Callbacks& callbacks) {
  const std::int64_t epochs = std::llround(std::ceil(best.epoch));
  Overrides fixed{message("train.epochs=", epochs), "train.early_stopping=null", "train.best_metric=null",
                  "train.time_budget_seconds=null"};
  if (std::holds_alternative<PlateauSchedule>(config.settings.schedule)) {
    fixed.emplace_back("train.schedule=cosine");
    if (callbacks.on_note)
      callbacks.on_note("a cosine schedule takes the place of the plateau, which needs validation");
  }
  std::vector<double> thresholds;
  for (const auto& [name, score] : best.valid) {
    if (name == "threshold" || name.ends_with(".threshold")) thresholds.push_back(score);
  }
  // With several, the config's goal stays, and training refuses it unless a number is set.
  if (thresholds.size() == 1) fixed.push_back("train.threshold=" + Json(thresholds[0]).dump());
  return fixed;
}

/// The settings that make training data of what `data`, which is filled in, holds out.
Overrides merged_splits(const Json& data, const Callbacks& callbacks) {
  Overrides merged;
  const Json* given = data.find("train");
  Json train = given != nullptr ? *given : Json();
  for (const char* part : {"valid", "test"}) {
    const Json* files = data.find(part);
    if (!train.is_array() || files == nullptr || !files->is_array() || files->items().empty()) continue;
    for (const Json& file : files->items()) {
      if (std::ranges::count(train.items(), file) == 0) {
        train.push_back(file);
      } else {
        warn(callbacks,
             message("data.", part, " names ", file.dump(), ", as training does; only its training part is used"));
      }
    }
    merged.insert(merged.end(), {message("data.", part, "=null"), "data.train=" + train.dump()});
  }
  const Json* split = data.find("split");
  const auto cuts = [&](const char* part) {
    const Json* cut = split != nullptr ? split->find(part) : nullptr;
    return cut != nullptr && !cut->is_null() && *cut != Json(0);
  };
  if (!cuts("valid") && !cuts("test")) return merged;
  // The rows past "end" were never the run's data.
  Json rest = Json::object();
  for (const char* key : {"end", "by"}) {
    if (cuts("end") && cuts(key)) rest[key] = split->at(key);
  }
  merged.push_back("data.split=" + rest.dump());
  return merged;
}

}  // namespace

TrainJob refit_job(TrainJob job, const Registry& registry, const Callbacks& callbacks) {
  namespace fs = std::filesystem;
  const std::string run = job.config.file;
  const EvaluationRecord best = best_record_of(run);
  if (job.out.empty()) job.out = fs::relative(run).string() + "_refit";
  if (std::error_code missing; fs::equivalent(job.out, run, missing))
    fail<InputError>("--out ", job.out, ": that is the run itself; name another folder");
  job.config.file = path_in(run, run_file::config);
  const JobConfig config = JobConfig::load(job.config, registry);
  const Overrides merged = merged_splits(config.data.filled(), callbacks);
  if (merged.empty()) fail<InputError>(run, " holds no files or rows out of training, so there is nothing to add");

  Overrides& overrides = job.config.overrides;
  const Overrides fixed = fixed_choices(config, best, callbacks);
  overrides.insert(overrides.begin(), fixed.begin(), fixed.end());
  overrides.insert(overrides.end(), merged.begin(), merged.end());
  if (callbacks.on_note)
    callbacks.on_note(
        message("training anew on all the data; the run was best after ", score_text(best.epoch), " epochs"));
  return job;
}

}  // namespace gyre
