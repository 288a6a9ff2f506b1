// `gyre tune` and `gyre backtest`.

#include <cmath>

#include "cli/commands.hpp"
#include "cli/config_arguments.hpp"
#include "cli/progress.hpp"
#include "cli/signals.hpp"
#include "core/messages/message.hpp"
#include "train/experiments/backtest_job.hpp"
#include "train/experiments/tune_job.hpp"
#include "train/report/wording.hpp"

namespace gyre {
namespace {

/// A command that trains a config several times, and prints one JSON object.
class ExperimentCommand : public Command {
 public:
  int run(const CommandContext& context) final {
    experiment().hardware = context.hardware;
    experiment().existing = resume_ ? ExistingRun::resume : overwrite_ ? ExistingRun::overwrite : ExistingRun::refuse;
    const SignalHandlers signals = SignalHandlers::requesting_stop();
    std::optional<Progress> progress;
    // A note stands between two runs, and each has a bar of its own.
    Callbacks callbacks{.on_note =
                            [&](const std::string& text) {
                              progress.reset();
                              context.note(text);
                            },
                        .on_warning =
                            [&](const std::string& text) {
                              if (progress) progress->clear();
                              CommandContext::warn(text);
                            },
                        .should_stop = SignalHandlers::stop_requested};
    if (context.log.shows_notes())
      callbacks.on_step = [&](const StepRecord& step) { (progress ? *progress : progress.emplace()).add(step); };
    const std::optional<Json> result = conduct(context, callbacks);
    progress.reset();
    if (result) CommandContext::print(result->dump() + '\n');
    if (!result) context.note("Interrupted. Add --resume to go on.");
    return result ? 0 : 1;
  }

 protected:
  /// `count` is the option that says how many runs there are.
  void declare_shared(Arguments& arguments, const std::string& name, std::int64_t& count, const std::string& help) {
    declare_config_arguments(arguments, experiment().config);
    arguments.add(name, count, help, {.required = true, .placeholder = "N"});
    arguments.add("--out", experiment().out, "The folder of the runs; by default, under runs/", {.placeholder = "DIR"});
    arguments.add_flag("--resume", resume_, "Go on with what the folder holds");
    arguments.add_flag("--overwrite", overwrite_, "Replace the folder's runs", "--resume");
    arguments.add_hardware();
    arguments.add_plugin();
    arguments.add_quiet();
  }

 private:
  virtual Experiment& experiment() = 0;
  virtual std::optional<Json> conduct(const CommandContext& context, const Callbacks& callbacks) = 0;

  bool resume_ = false;
  bool overwrite_ = false;
};

class TuneCommand final : public ExperimentCommand {
 public:
  void declare(Arguments& arguments) override {
    declare_shared(arguments, "--trials", job_.trials, "How many settings to try; one runs on each thread");
  }

 private:
  Experiment& experiment() override { return job_; }

  std::optional<Json> conduct(const CommandContext& context, const Callbacks& callbacks) override {
    std::optional<Json> result = run_tune_job(job_, context.registry, callbacks);
    if (!result) return result;
    const Json& best = result->at("trials").items()[0];
    const std::string& config = result->at("best").as_string();
    const Json& score = best.at("score");
    context.note(message("The best is ", best.at("run").as_string(), ", with a valid ",
                         result->at("metric").as_string(), " of ",
                         score_text(score.is_number() ? score.as_number() : std::nan("")), " at ",
                         best.at("settings").dump(), ". Its config is ", config));
    return result;
  }

  TuneJob job_;
};

class BacktestCommand final : public ExperimentCommand {
 public:
  void declare(Arguments& arguments) override {
    declare_shared(arguments, "--folds", job_.folds, "How many times to train, each up to a later point in time");
  }

 private:
  Experiment& experiment() override { return job_; }

  std::optional<Json> conduct(const CommandContext& context, const Callbacks& callbacks) override {
    Callbacks noting = callbacks;
    noting.on_evaluation = [&](const EvaluationRecord& record) {
      if (!record.test.empty()) callbacks.on_note("test " + scores_text(record.test));
    };
    return run_backtest_job(job_, context.registry, noting);
  }

  BacktestJob job_;
};

}  // namespace

std::shared_ptr<Command> make_tune_command() { return std::make_shared<TuneCommand>(); }
std::shared_ptr<Command> make_backtest_command() { return std::make_shared<BacktestCommand>(); }

}  // namespace gyre
