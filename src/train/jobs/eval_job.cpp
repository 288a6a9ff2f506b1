#include "train/jobs/eval_job.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/words.hpp"
#include "io/config.hpp"
#include "model/decoding/decode.hpp"
#include "model/file/float64_model.hpp"
#include "train/evaluation/baseline.hpp"
#include "train/evaluation/class_breakdown.hpp"
#include "train/evaluation/evaluator.hpp"
#include "train/evaluation/score_warnings.hpp"
#include "train/jobs/builtin_readers.hpp"
#include "train/jobs/job_messages.hpp"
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
      Options(Json{{"data", model.config.at("data")}}, job.model).required_typed("data", {}, registry.family<Reader>());
  options.finish();
  const std::unique_ptr<Reader> reader = registry.make<Reader>(options);

  const Json* seed = model.config.find("seed");
  DataContext context = data_context(job.file.empty() ? data_dir_of(job) : job.data_dir,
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
  if (trained_with && *trained_with != split_checksum(*split, model.signature)) {
    warn(callbacks, message("the data is not what the model was trained on: its ", context.only_split,
                            " split has changed, and may hold examples that training saw; restore the data, or name a "
                            "file of unseen examples"));
  }
  return split;
}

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
  const Scores baseline = baseline_scores(*split, model.signature, scores);
  if (!baseline.empty()) result["baseline"] = to_json(baseline);
  add_class_breakdown(model, tallies, result);
  return result.dump();
}

}  // namespace gyre
