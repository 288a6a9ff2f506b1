// Chooses where flat programs serve. Row programs have generated code and threads, and are the faster where a few of
// them cover the work. Flat programs win where it falls into many small pieces.
#include <algorithm>

#include "compile/flat/flatten.hpp"
#include "compile/schedule.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_separate_items = 6;

bool runs_step_by_step(const ScheduleItem& item) {
  return item.node != nullptr && item.node->op == &op::loop && !item.rows;
}

void flatten_slow_loops(std::vector<ScheduleItem>& items, int lanes) {
  for (ScheduleItem& item : items) {
    if (!runs_step_by_step(item)) continue;
    item.flat = flatten_loop(*item.node, lanes);
    if (item.flat && !item.flat->unit_size.defined()) item.body.clear();
    flatten_slow_loops(item.body, lanes);
  }
}

}  // namespace

void use_flat_programs(std::vector<ScheduleItem>& items, std::span<const Expr> results, int lanes) {
  const auto does_work = [](const ScheduleItem& item) { return item.rows || !item.node->op->traits.view; };
  if (std::ranges::count_if(items, does_work) > max_separate_items) {
    if (const std::shared_ptr<const FlatPlan> plan = flatten_graph(results, lanes)) {
      items.clear();
      items.push_back({.flat = plan, .reads = plan->inputs, .writes = plan->outputs});
    }
  }
  flatten_slow_loops(items, lanes);
}

}  // namespace gyre
