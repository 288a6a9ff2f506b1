#include "cli/commands.hpp"
#include "cli/config_arguments.hpp"
#include "cli/host.hpp"
#include "cli/progress.hpp"
#include "cli/signals.hpp"
#include "core/messages/message.hpp"
#include "train/experiments/refit_job.hpp"
#include "train/jobs/train_job.hpp"
#include "train/loop/cluster.hpp"
#include "train/report/wording.hpp"
#include "train/run_folder/run_folder.hpp"

namespace gyre {
namespace {

std::string describe(const EvaluationRecord& record) {
  if (!record.test.empty()) return "test " + scores_text(record.test);
  std::string line =
      message("epoch ", score_text(record.epoch), "  step ", record.step, "  ", duration_text(record.seconds));
  if (record.train.contains("loss")) line += "  train loss " + score_text(record.train.at("loss"));
  if (record.train.contains("penalty")) line += "  penalty " + score_text(record.train.at("penalty"));
  if (!record.valid.empty()) line += message("  valid ", scores_text(record.valid), record.best ? "  (best)" : "");
  if (record.skipped_steps > 0) line += message("  skipped steps: ", record.skipped_steps);
  return line;
}

std::string describe(const TrainJobResult& result) {
  const TrainResult& training = result.training;
  if (training.reason == StopReason::requested) {
    return message("Interrupted, and saved in ", result.folder, ". Add --resume to go on.");
  }
  const char* reason = training.reason == StopReason::early_stopping ? "Stopped early, as there was no improvement"
                       : training.reason == StopReason::time_budget  ? "The time budget is used up"
                                                                     : "Finished";
  return message(reason, ". ", training.valid.empty() ? "" : "Best valid " + scores_text(training.valid) + ". ",
                 "The model and its report are in ", result.folder);
}

class TrainCommand final : public Command {
 public:
  /// With `refits`, it is `gyre refit`, whose config comes from a run.
  explicit TrainCommand(bool refits) : refits_(refits) {}

  void declare(Arguments& arguments) override {
    declare_config_arguments(arguments, job_.config, /*of_run=*/refits_);
    arguments.add("--out", job_.out,
                  refits_ ? "The new run folder; by default, RUN_refit"
                          : "The run folder; by default, runs/ and the config's name",
                  {.placeholder = "DIR"});
    arguments.add_flag("--resume", resume_, "Go on from the folder's checkpoint");
    arguments.add_flag("--overwrite", overwrite_, "Replace the folder's run", "--resume");
    arguments.add_flag("--profile", job_.profile, "Print the time per layer and op, and the schedule of a step");
    arguments.add_flag("--alone", alone_, "Under mpirun or srun, train in this process alone, and join no others");
    arguments.add_hardware();
    arguments.add_plugin();
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    job_.hardware = context.hardware;
    job_.existing = resume_ ? ExistingRun::resume : overwrite_ ? ExistingRun::overwrite : ExistingRun::refuse;
    const std::unique_ptr<Cluster> cluster = alone_ ? std::make_unique<Cluster>() : join_cluster();
    if (cluster->leads()) keep_log_in_run_folder(context.log);
    const SignalHandlers signals = SignalHandlers::requesting_stop();
    Progress progress;
    Callbacks callbacks = cluster->leads() ? printing_callbacks(context, progress) : Callbacks();
    callbacks.should_stop = SignalHandlers::stop_requested;
    if (refits_) job_ = refit_job(job_, context.registry, callbacks);

    const TrainJobResult result = run_train_job(job_, context.registry, *cluster, callbacks);
    if (cluster->leads()) {
      progress.clear();
      CommandContext::print(result.profile);
      context.note(describe(result));
    }
    cluster->finish();
    return result.training.reason == StopReason::requested ? 1 : 0;
  }

 private:
  void keep_log_in_run_folder(CommandLog& log) {
    log.hold_lines();
    job_.on_folder_ready = [&log](const std::string& folder) {
      const std::string path = path_in(folder, run_file::log);
      if (!receives_standard_output(path)) log.append_to(path);
    };
  }

  static Callbacks printing_callbacks(const CommandContext& context, Progress& progress) {
    const auto note = [&](const std::string& text) {
      progress.clear();
      context.note(text);
    };
    Callbacks callbacks;
    if (context.log.shows_notes()) callbacks.on_step = [&](const StepRecord& step) { progress.add(step); };
    callbacks.on_evaluation = [note](const EvaluationRecord& record) {
      note(describe(record));
      if (const CommandHost* host = CommandHost::current()) host->callbacks.on_evaluation(record);
    };
    callbacks.on_note = note;
    callbacks.on_warning = [&](const std::string& text) {
      progress.clear();
      CommandContext::warn(text);
    };
    return callbacks;
  }

  bool refits_;
  TrainJob job_;
  bool resume_ = false;
  bool overwrite_ = false;
  bool alone_ = false;
};

}  // namespace

std::shared_ptr<Command> make_train_command() { return std::make_shared<TrainCommand>(/*refits=*/false); }
std::shared_ptr<Command> make_refit_command() { return std::make_shared<TrainCommand>(/*refits=*/true); }

}  // namespace gyre
