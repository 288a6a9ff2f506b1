#include "train/experiments/refit_job.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/messages/message.hpp"
#include "core/options/plugin_types.hpp"
#include "model/file/saved_model.hpp"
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

/// The factors that calibration found, as part of each loss.
void fix_calibration(const SavedModel& model, Overrides& settings) {
  const bool is_list = model.config.at("loss").is_array();
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const auto weight = std::ranges::find(model.weights, calibration_name(model.outputs[i].name), &Variable::name);
    if (weight == model.weights.end()) continue;
    const Json factors(weight->value().to_vector<double>());
    settings.push_back(message("loss.", is_list ? message(i, '.') : "", "calibrate=", factors.dump()));
  }
}

/// A run's config has the numbers of tokens and classes filled in, and the held-out data may bring more.
// NOLINTNEXTLINE(misc-no-recursion): JSON nests no deeper than `Json::max_depth`.
void reopen_sizes(const Json& layers, const std::string& path, const Signature& signature, Overrides& settings) {
  const auto counts_labels = [](const std::vector<Field>& fields, const Json* size) {
    return size != nullptr && std::ranges::any_of(fields, [&](const Field& field) {
             return field.is_label() && *size == Json(field.width());
           });
  };
  for (std::size_t i = 0; layers.is_array() && i < layers.items().size(); ++i) {
    const Json& layer = layers.items()[i];
    const std::string place = message(path, '.', i);
    const std::string type = qualified_type(layer);
    if ((type == "embedding" || type == "one_hot" || type == "spelling") &&
        counts_labels(signature.inputs, layer.find("classes")))
      settings.push_back(place + ".classes=null");
    if (type == "dense" && path == "model" && i + 1 == layers.items().size() &&
        counts_labels(signature.targets, layer.find("size")))
      settings.push_back(place + ".size=null");
    if (const Json* inner = layer.find("layers")) reopen_sizes(*inner, place + ".layers", signature, settings);
  }
}

/// The settings that make training data of what `data`, which is filled in, holds out.
Overrides merged_splits(const Json& data, const Callbacks& callbacks) {
  Overrides merged;
  const auto list_at = [&](const char* key) {
    const Json* value = data.find(key);
    return value == nullptr || value->is_null() ? Json::array() : value->is_array() ? *value : Json::array({*value});
  };
  // As training files of their own, those that continue the series would be cut off from their past.
  const Json* continues = data.find("continues");
  const char* key = continues != nullptr && *continues == Json(true) ? "continued_by" : "train";
  const Json train = list_at("train");
  Json all = list_at(key);
  for (const char* part : {"valid", "test"}) {
    const Json files = list_at(part);
    if (files.items().empty()) continue;
    for (const Json& file : files.items()) {
      if (std::ranges::count(train.items(), file) > 0) {
        warn(callbacks,
             message("data.", part, " names ", file.dump(), ", as training does; only its training part is used"));
      } else if (std::ranges::count(all.items(), file) == 0) {
        all.push_back(file);
        if (callbacks.on_note) callbacks.on_note(message(file.dump(), " is now training data"));
      }
    }
    merged.insert(merged.end(), {message("data.", part, "=null"), message("data.", key, '=', all.dump())});
  }
  const Json* split = data.find("split");
  const auto cuts = [&](const char* part) {
    const Json* cut = split != nullptr ? split->find(part) : nullptr;
    return cut != nullptr && !cut->is_null() && *cut != Json(0);
  };
  if (!cuts("valid") && !cuts("test")) return merged;
  // The rows past "end" were never the run's data.
  Json rest = Json::object();
  for (const char* kept : {"end", "by"}) {
    if (cuts("end") && cuts(kept)) rest[kept] = split->at(kept);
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
  Overrides fixed = fixed_choices(config, best, callbacks);
  const SavedModel model = load_model(run);
  fix_calibration(model, fixed);
  if (!config.init.file) reopen_sizes(model.config.at("model"), "model", model.signature, fixed);
  overrides.insert(overrides.begin(), fixed.begin(), fixed.end());
  overrides.insert(overrides.end(), merged.begin(), merged.end());
  if (callbacks.on_note)
    callbacks.on_note(
        message("training anew on all the data; the run was best after ", score_text(best.epoch), " epochs"));
  return job;
}

}  // namespace gyre
