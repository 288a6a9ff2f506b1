#pragma once

#include <cstdint>
#include <optional>

#include "gyre/train/callbacks.hpp"
#include "train/experiments/experiment.hpp"

namespace gyre {

/// What `gyre tune` does, without its printing. The hardware's threads are the trials that run at once.
struct TuneJob : Experiment {
  std::int64_t trials = 0;
};

/// Writes best.json, and gives the trials, the best first. Empty if `callbacks.should_stop` ended it. Calls `callbacks`
/// only from the calling thread, and neither `on_step` nor `on_evaluation`.
std::optional<Json> run_tune_job(const TuneJob& job, const Registry& registry, const Callbacks& callbacks);

}  // namespace gyre
