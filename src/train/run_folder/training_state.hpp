#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gyre/core/json.hpp"
#include "gyre/train/callbacks.hpp"
#include "train/optimizers/schedule.hpp"

namespace gyre {

/// The course of the training loss, in a bounded number of points that each average `stride` steps.
struct LossTrace {
  struct Sample {
    /// Sums over `steps` steps.
    double epoch = 0;
    double loss = 0;
    double learning_rate = 0;
    double gradient_norm = 0;
    double steps = 0;
  };
  std::vector<Sample> samples;
  double stride = 1;

  void add(double epoch, const StepRecord& step);
};

/// Means over the steps since the last evaluation.
struct StepMeans {
  Scores sums;
  double steps = 0;
  double targets = 0;

  void add(const StepRecord& step);
  Scores means() const;
};

/// All of a run that is not a tensor. Random draws and the order of the data follow from the position.
struct TrainingState {
  /// The next batch, counted from 0.
  std::int64_t epoch = 0;
  std::int64_t batch = 0;
  std::int64_t step = 0;
  double seconds = 0;
  double learning_rate = 0;
  std::int64_t skipped = 0;
  std::int64_t skipped_in_a_row = 0;

  /// The step of the last evaluation; -1 before the first.
  std::int64_t evaluated_step = -1;
  std::optional<EvaluationRecord> best;
  PlateauTracker plateau;
  PatienceTracker patience;
  StepMeans recent;
  LossTrace trace;

  Json to_json() const;
  static TrainingState from_json(const Json& json);
};

/// "loss" and "count" come first, and the count is an integer.
Json to_json(const Scores& scores);
Json to_json(const EvaluationRecord& record);
EvaluationRecord record_from_json(const Json& json);

}  // namespace gyre
