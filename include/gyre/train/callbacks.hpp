#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gyre {

/// Numbers by name, such as "loss" or "accuracy".
using Scores = std::map<std::string, double>;

/// What is known after a step of the optimizer.
struct StepRecord {
  /// Both count from 1; steps count through the whole run.
  std::int64_t epoch = 0;
  std::int64_t step = 0;
  std::int64_t epochs = 0;
  std::int64_t steps_per_epoch = 0;
  /// With a fraction.
  double epochs_done = 0;
  /// The targets that the step's loss is the mean over.
  double targets = 0;
  double loss = 0;
  double learning_rate = 0;
  /// Before clipping.
  double gradient_norm = 0;
  /// The gradient was not finite, so the step changed nothing.
  bool skipped = false;
  Scores monitored;
  /// What remains of the time budget, if there is one.
  std::optional<double> seconds_left{};
};

/// One line of `metrics.jsonl`.
struct EvaluationRecord {
  /// Epochs done, with a fraction for an evaluation within one.
  double epoch = 0;
  std::int64_t step = 0;
  /// Time spent training, over all resumes.
  double seconds = 0;
  /// That of the last step.
  double learning_rate = 0;
  std::int64_t skipped_steps = 0;
  /// Means over the steps since the last evaluation: "loss", "gradient_norm" and the monitored values.
  Scores train;
  /// Empty without a validation set.
  Scores valid;
  /// Only in the record that ends a run with a test set, which scores the best weights.
  Scores test;
  /// These weights are the best so far.
  bool best = false;
};

enum class StopReason : std::uint8_t { finished, early_stopping, time_budget, requested };

struct TrainResult {
  StopReason reason = StopReason::finished;
  std::vector<EvaluationRecord> history;
  /// The best weights' scores; empty without such a split.
  Scores valid;
  Scores test;
};

/// How training talks to its caller. Each may be left empty.
struct Callbacks {
  std::function<void(const StepRecord&)> on_step{};
  std::function<void(const EvaluationRecord&)> on_evaluation{};
  std::function<void(const std::string&)> on_note{};
  std::function<void(const std::string&)> on_warning{};
  /// Asked at each step. True saves a checkpoint, if there is a run folder, and ends training.
  std::function<bool()> should_stop{};
};

}  // namespace gyre
