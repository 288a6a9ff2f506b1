#include "train/jobs/eval_job.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/messages/message.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/words.hpp"
#include "io/config.hpp"
#include "model/decoding/decode.hpp"
#include "model/file/float64_model.hpp"
#include "train/evaluation/baseline.hpp"
#include "train/evaluation/class_breakdown.hpp"
#include "train/evaluation/evaluator.hpp"
#include "train/evaluation/forecast_scores.hpp"
#include "train/evaluation/score_warnings.hpp"
#include "train/jobs/builtin_readers.hpp"
#include "train/jobs/job_messages.hpp"
#include "train/jobs/reading_options.hpp"
#include "train/jobs/transcript_fit.hpp"
#include "train/report/wording.hpp"
#include "train/run_folder/checkpoint.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

/// Only a run folder knows where its data was. For a model file on its own, paths start at the current folder.
std::string data_dir_of(const EvalJob& job) {
  if (!job.data_dir.empty()) return job.data_dir;
  const std::string folder = std::filesystem::path(model_file_at(job.model)).parent_path().string();
  if (!std::filesystem::exists(path_in(folder, run_file::metrics)) ||
      !std::filesystem::exists(path_in(folder, run_file::config)))
    return ".";
  const Json config = read_config(path_in(folder, run_file::config));
  const Json* named = config.find("data_dir");
  return named != nullptr && named->is_string() ? path_in(folder, named->as_string()) : ".";
}

/// A model that was imported, or trained from C++, names no data. It is scored on JSON Lines, or on pairs of
/// recordings, which run in pieces.
void give_data_type(SavedModel& model, const EvalJob& job) {
  if (job.file.empty()) {
    fail<InputError>(job.model, " was not trained from a config, so it has no splits. Name a file to evaluate on: ",
                     "JSON Lines, or a .json list of pairs of recordings.");
  }
  const bool recordings =
      lower_case(job.file).ends_with(".json") && model.causal && AudioPairDetails::read(model.signature).channels;
  model.config["data"] = recordings ? Json{{"type", "audio_pair"}} : Json{{"type", "jsonl"}, {"train", "-"}};
  if (recordings) model.signature.carry_state = true;
}

}  // namespace

std::shared_ptr<const Split> split_to_evaluate(const EvalJob& job, const SavedModel& model, const Registry& registry,
                                               const Callbacks& callbacks) {
  const Options options =
      Options(Json{{"data", with_reading_options(model.config.at("data"), job.settings)}}, job.model)
          .required_typed("data", {}, registry.family<Reader>());
  options.finish();
  const std::unique_ptr<Reader> reader = registry.make<Reader>(options);

  // A table may continue the training files.
  const bool is_table = qualified_type(options) == "csv";
  const Json* seed = model.config.find("seed");
  DataContext context = data_context(job.file.empty() || is_table ? data_dir_of(job) : job.data_dir,
                                     seed != nullptr ? seed->as<std::uint64_t>() : 0, callbacks);
  context.fitted = &model.signature;
  if (!job.file.empty()) return reader->read(job.file, Reader::Purpose::evaluate, context);

  context.only_split = job.split.empty() ? "valid" : job.split;
  if (callbacks.on_note) callbacks.on_note(message("scoring the ", context.only_split, " split"));
  const Dataset data = reader->load(context);
  std::shared_ptr<const Split> split = context.only_split == "test" ? data.test : data.valid;
  if (!split) {
    fail<InputError>(job.model, " was trained without a \"", context.only_split,
                     "\" split. Name a file to evaluate on, or another --split.");
  }
  const SplitChecksumDetails checksums = SplitChecksumDetails::read(model.signature);
  const std::optional<std::string>& trained_with = context.only_split == "test" ? checksums.test : checksums.valid;
  if (trained_with) follow_checksum(*split, *trained_with);
  if (trained_with && job.settings.empty() && *trained_with != split_checksum(*split, model.signature)) {
    warn(callbacks, message("the data is not what the model was trained on: its ", context.only_split,
                            " split has changed, and may hold examples that training saw; restore the data, or name a "
                            "file of unseen examples"));
  }
  return split;
}

std::shared_ptr<const Split> split_for_scores(const EvalJob& job, SavedModel& model, const Registry& registry,
                                              const Callbacks& callbacks) {
  if (model.config.find("data") != nullptr) return split_to_evaluate(job, model, registry, callbacks);
  give_data_type(model, job);
  return split_to_evaluate(job, model, with_builtin_readers(), callbacks);
}

namespace {

/// `key` is that of each part's name.
Json parts_to_json(const std::vector<ForecastPart>& parts, const std::string& key) {
  Json list = Json::array();
  for (const ForecastPart& part : parts) {
    Json item{{key, key == "ahead" ? Json::parse(part.name) : Json(part.name)}};
    const Json own = to_json(part.model);
    for (const std::string& name : own.keys()) item[name] = own.at(name);
    item["baseline"] = to_json(part.baseline);
    if (!part.seasonal_baseline.empty()) item["seasonal_baseline"] = to_json(part.seasonal_baseline);
    list.push_back(std::move(item));
  }
  return list;
}

void add_breakdowns(const EvalJob& job, const SavedModel& model, const Split& split, Json& result) {
  if (job.breakdowns.empty()) return;
  if (!is_forecast(model, split))
    fail<InputError>("--by ", job.breakdowns[0],
                     R"(: this is for forecasts of numbers, from a table with a "horizon")");
  const ForecastBreakdown breakdown = forecast_breakdown(model, split, job.hardware);
  for (const std::string& key : job.breakdowns)
    result["by_" + key] = parts_to_json(key == "series" ? breakdown.by_series : breakdown.by_ahead, key);
}

}  // namespace

std::string run_eval_job(const EvalJob& job, const Registry& registry, const Callbacks& callbacks) {
  SavedModel model = load_float64_model(job.model);
  const bool names_data = model.config.find("data") != nullptr;
  if (!names_data) give_data_type(model, job);
  check_decode_options(job.decoding, std::ranges::max(model.outputs, {}, &SavedModel::Output::decoding).decoding);
  announce_gpu(job.hardware.device, callbacks);
  const Evaluator evaluator(model, metric_names(model, /*only_defaults=*/false), job.hardware, job.decoding);
  const std::shared_ptr<const Split> split =
      split_to_evaluate(job, model, names_data ? registry : with_builtin_readers(), callbacks);
  check_transcripts_fit(model, *split, callbacks.on_warning);
  Cluster alone;
  std::vector<Tally> tallies;
  const Scores scores = evaluator.run(*split, alone, {}, &tallies);
  const std::string title = !job.file.empty()     ? job.file
                            : job.split == "test" ? "the test split"
                                                  : "the validation split";
  for (const std::string& text : score_warnings(model, *split, title)) warn(callbacks, text);
  if (scores.contains("not_finite")) {
    warn(callbacks, message(grouped(std::llround(scores.at("not_finite"))),
                            " of the predictions are NaN or infinite, and count as wrong"));
  }
  if (const std::string losses = float32_losses(model.signature); !losses.empty()) {
    warn(callbacks, message("this model takes its data as float32, so its scores miss what is finer: ", losses));
  }
  Json result = to_json(scores);
  if (const auto levels = PredictionForm(model.config, 0).interval(); levels && scores.contains("coverage"))
    result["nominal_coverage"] = std::round((levels->second - levels->first) * 1e12) / 1e12;
  const Baselines baselines = baseline_scores(*split, model.signature, scores);
  if (!baselines.last.empty()) result["baseline"] = to_json(baselines.last);
  if (!baselines.seasonal.empty()) result["seasonal_baseline"] = to_json(baselines.seasonal);
  for (const std::string& text : {unscaled_series_warning(*split), baseline_warning(scores, baselines, title)}) {
    if (!text.empty()) warn(callbacks, text);
  }
  add_breakdowns(job, model, *split, result);
  add_class_breakdown(model, tallies, result);
  return result.dump();
}

}  // namespace gyre
