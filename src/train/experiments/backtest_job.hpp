#pragma once

#include <cstdint>
#include <optional>

#include "gyre/train/callbacks.hpp"
#include "train/experiments/experiment.hpp"

namespace gyre {

/// What `gyre backtest` does, without its printing.
struct BacktestJob : Experiment {
  std::int64_t folds = 0;
};

/// Each fold's scores and their mean, which it also writes to backtest.json. Empty if `callbacks.should_stop` ended it.
std::optional<Json> run_backtest_job(const BacktestJob& job, const Registry& registry, const Callbacks& callbacks);

}  // namespace gyre
