#include "train/optimizers/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gyre {
namespace {

struct Rate {
  double base;
  const SchedulePosition& position;
  std::int64_t epochs;

  std::int64_t time(TimeUnit unit) const { return unit == TimeUnit::epoch ? position.epoch : position.step; }

  double operator()(const ConstantSchedule& /*schedule*/) const { return base; }

  double operator()(const StepSchedule& schedule) const {
    const std::int64_t reductions = time(schedule.unit) / schedule.every;
    return base * std::pow(schedule.factor, reductions);
  }

  double operator()(const ExponentialSchedule& schedule) const {
    return base * std::pow(schedule.factor, std::max<std::int64_t>(0, time(schedule.unit) + 1 - schedule.hold));
  }

  double operator()(const CosineSchedule& schedule) const {
    const double units_per_epoch = schedule.unit == TimeUnit::epoch ? 1 : static_cast<double>(position.steps_per_epoch);
    const double length =
        schedule.length ? static_cast<double>(*schedule.length) : static_cast<double>(epochs) * units_per_epoch;
    const double done = std::min(1.0, static_cast<double>(time(schedule.unit)) / std::max(1.0, length));
    const double least = std::min(base, schedule.min_learning_rate);
    return least + (base - least) * (1 + std::cos(std::numbers::pi * done)) / 2;
  }

  double operator()(const PlateauSchedule& schedule) const {
    return std::max(base * position.plateau_scale, std::min(base, schedule.min_learning_rate));
  }
};

}  // namespace

double scheduled_rate(const TrainOptions& settings, double base, const SchedulePosition& position) {
  const double rate = std::visit(Rate{base, position, settings.epochs}, settings.schedule);
  if (position.step >= settings.warm_up_steps) return rate;
  return rate * static_cast<double>(position.step + 1) / static_cast<double>(settings.warm_up_steps);
}

bool PlateauTracker::observe(const PlateauSchedule& schedule, double cost) {
  if (std::isfinite(cost) && (!best || cost < *best - schedule.threshold * std::abs(*best))) {
    best = cost;
    bad_evaluations = 0;
  } else {
    ++bad_evaluations;
  }
  if (cooldown_left > 0) {
    --cooldown_left;
    bad_evaluations = 0;
  }
  if (bad_evaluations <= schedule.patience) return false;
  scale *= schedule.factor;
  cooldown_left = schedule.cooldown;
  bad_evaluations = 0;
  return true;
}

void PatienceTracker::observe(double min_improvement, double cost) {
  if (std::isfinite(cost) && (!best || cost < *best - min_improvement)) {
    best = cost;
    bad_evaluations = 0;
  } else {
    ++bad_evaluations;
  }
}

}  // namespace gyre
