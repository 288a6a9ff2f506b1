#pragma once

#include <string>
#include <vector>

#include "train/loop/training_loop.hpp"
#include "train/report/html.hpp"
#include "train/run_folder/training_state.hpp"

namespace gyre {

/// With a last row of totals.
Table layer_table(const Network& network, const TrainOptions& settings);

/// A run's `report.html`. `predictions` is HTML. An empty `outcome` stands for a run that goes on.
std::string run_report(const Training& training, const TrainingState& state,
                       const std::vector<EvaluationRecord>& history, const std::string& predictions,
                       const std::string& outcome);

}  // namespace gyre
