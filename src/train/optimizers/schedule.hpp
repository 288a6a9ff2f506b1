#pragma once

#include <cstdint>
#include <optional>

#include "gyre/train/train_options.hpp"

namespace gyre {

/// Where a run stands before a step. `epoch` and `step` count from 0.
struct SchedulePosition {
  std::int64_t epoch = 0;
  std::int64_t step = 0;
  std::int64_t steps_per_epoch = 1;
  /// The product of the plateau schedule's reductions so far.
  double plateau_scale = 1;
};

/// The learning rate of a group whose full rate is `base`.
double scheduled_rate(const TrainOptions& settings, double base, const SchedulePosition& position);

// Both trackers take a cost: a metric, negated if higher is better.

struct PlateauTracker {
  std::optional<double> best;
  std::int64_t bad_evaluations = 0;
  std::int64_t cooldown_left = 0;
  double scale = 1;

  /// Whether the rate was reduced.
  bool observe(const PlateauSchedule& schedule, double cost);
};

struct PatienceTracker {
  std::optional<double> best;
  std::int64_t bad_evaluations = 0;

  void observe(double min_improvement, double cost);
};

}  // namespace gyre
