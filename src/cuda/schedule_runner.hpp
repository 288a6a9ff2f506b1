#pragma once

#include "compile/schedule.hpp"
#include "cuda/execution.hpp"
#include "cuda/rows/row_runner.hpp"

namespace gyre::cuda {

/// Queues a schedule's items in order. Loops that are not row programs run a step at a time.
class ScheduleRunner {
 public:
  explicit ScheduleRunner(Execution& execution) : execution_(execution) {}

  /// The values of inputs and variables must be set.
  void run(const std::vector<ScheduleItem>& items);

 private:
  void run_loop(const ScheduleItem& item);

  Execution& execution_;
  std::unordered_map<const RowPlan*, RowRunner> row_runners_;
};

}  // namespace gyre::cuda
