#pragma once

#include "compile/schedule.hpp"
#include "cuda/execution.hpp"
#include "cuda/rows/row_runner.hpp"

namespace gyre::cuda {

/// Takes a schedule's steps in order. Loops that are no row programs run a step at a time.
class StepRunner {
 public:
  explicit StepRunner(Execution& execution) : execution_(execution) {}

  /// The values of inputs and variables must be set.
  void run(const std::vector<Step>& steps);

 private:
  void run_loop(const Step& step);

  Execution& execution_;
  std::unordered_map<const RowPlan*, RowRunner> row_runners_;
};

}  // namespace gyre::cuda
