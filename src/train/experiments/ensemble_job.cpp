#include "train/experiments/ensemble_job.hpp"

#include <algorithm>
#include <filesystem>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "layers/network/network.hpp"
#include "model/file/float64_model.hpp"
#include "train/evaluation/calibration.hpp"
#include "train/evaluation/thresholds.hpp"
#include "train/experiments/ensemble.hpp"
#include "train/jobs/eval_job.hpp"
#include "train/jobs/job_messages.hpp"
#include "train/report/wording.hpp"

namespace gyre {
namespace {

std::vector<EnsembleMember> load_members(const EnsembleJob& job, SavedModel (*load)(const std::string&)) {
  std::vector<EnsembleMember> members;
  for (const std::string& path : job.members) members.push_back({path, load(path)});
  return members;
}

void warn_of_members(const std::vector<EnsembleMember>& members, const Callbacks& callbacks) {
  const EnsembleMember& first = members[0];
  if (!first.model.measures.empty() && !has_ensemble_loss(first.model))
    warn(callbacks, "an ensemble cannot compute this loss, so eval will give only its other scores");
  const SplitChecksumDetails splits = SplitChecksumDetails::read(first.model.signature);
  for (std::size_t i = 1; i < members.size(); ++i) {
    const SplitChecksumDetails own = SplitChecksumDetails::read(members[i].model.signature);
    if ((splits.valid && own.valid != splits.valid) || (splits.test && own.test && own.test != splits.test)) {
      warn(callbacks,
           message(members[i].source, " has other splits than ", first.source, ", or other batches of them. ",
                   "The ensemble takes the latter's, so its scores may be on examples that training saw"));
    }
    for (std::size_t j = 0; j < i; ++j) {
      std::error_code missing;
      if (!std::filesystem::equivalent(model_file_at(members[i].source), model_file_at(members[j].source), missing))
        continue;
      warn(callbacks, message(members[i].source, " is named more than once, and counts each time"));
      break;
    }
  }
}

bool is_calibrated(const SavedModel& model) {
  return std::ranges::any_of(model.outputs, [&](const SavedModel::Output& output) {
    return std::ranges::count(model.weights, calibration_name(output.name), &Variable::name) > 0;
  });
}

/// What validation chose for the members does not suit their mean. Calibrates the ensemble, and gives its validation
/// scores, with the thresholds. Reads no data if there is nothing to choose.
Scores fit_to_validation(const EnsembleJob& job, const SavedModel& ensemble, const Registry& registry,
                         const Callbacks& callbacks) {
  if (!chooses_threshold(ensemble) && !is_calibrated(ensemble)) return {};
  if (!SplitChecksumDetails::read(ensemble.signature).valid) {
    warn(callbacks, message(job.members[0], " has no validation split, so the ensemble's quantiles are only the means ",
                            "of its members', and not calibrated"));
    return {};
  }
  std::shared_ptr<const Split> valid;
  try {
    valid = split_to_evaluate({.model = job.members[0], .data_dir = job.data_dir}, ensemble, registry, callbacks);
  } catch (const InputError& error) {
    fail<InputError>(error.what(), "\nThe ensemble's ", is_calibrated(ensemble) ? "intervals are" : "threshold is",
                     " fitted to the validation split of ", job.members[0], "; if that has moved, give --data-dir");
  }
  calibrate_quantiles(ensemble, valid.get(), job.hardware, callbacks);
  Cluster alone;
  Scores scores = validate(Evaluator(ensemble, metric_names(ensemble, /*only_defaults=*/true), job.hardware), ensemble,
                           *valid, alone);
  for (const std::string& text : threshold_warnings(ensemble, scores)) warn(callbacks, text);
  if (callbacks.on_note) callbacks.on_note("valid " + scores_text(scores));
  return scores;
}

}  // namespace

void run_ensemble_job(const EnsembleJob& job, const Registry& registry, const Callbacks& callbacks) {
  if (job.members.size() < 2)
    fail<InputError>("an ensemble needs two models or more; train another, such as with --set seed=2");
  const std::vector<EnsembleMember> members = load_members(job, load_float64_model);
  const SavedModel ensemble = average_models(members);
  warn_of_members(members, callbacks);
  const Scores thresholds = fit_to_validation(job, ensemble, registry, callbacks);
  const SavedModel decided = with_thresholds(ensemble, thresholds);
  if (!has_float64(ensemble.signature)) return save_model(job.output, decided);
  save_model(job.output, with_thresholds(average_models(load_members(job, load_model)), thresholds), decided);
}

}  // namespace gyre
