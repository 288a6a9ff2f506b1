// Chooses where flat programs serve. Row programs have generated code and threads, and are the faster where a few of
// them cover the work. Flat programs win where it falls into many small pieces.
#include <algorithm>

#include "compile/flat/flatten.hpp"
#include "compile/schedule.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_separate_items = 6;
/// An item costs as much as reading a few thousand weights. With far more, a flat program saves too little to pay for
/// its one thread and its copy of them.
constexpr std::int64_t max_weights_per_item = 1 << 16;
/// Bounds the time and the memory to compile.
constexpr std::int64_t max_flat_weights = 1 << 22;
/// A flat program writes loops out, which is slow to compile and gains little over a row loop.
constexpr std::int64_t max_steps_per_item = 8;

bool does_work(const ScheduleItem& item) { return item.rows || !item.node->op->traits.view; }

/// What a schedule falls into, with the bodies of its loops.
struct Pieces {
  std::int64_t items = 0;
  /// Of its row loops, as far as they are constants.
  double steps = 0;

  explicit Pieces(const std::vector<ScheduleItem>& schedule) { add(schedule); }

  void add(const std::vector<ScheduleItem>& schedule) {
    for (const ScheduleItem& item : schedule) {
      items += does_work(item) ? 1 : 0;
      const Dim count = item.rows && item.rows->loop != nullptr ? loop_of(*item.rows->loop).steps.value_or(0) : 0;
      if (count.is_constant()) steps += static_cast<double>(count.value());
      add(item.body);
    }
  }

  bool are_short() const { return steps <= static_cast<double>(max_steps_per_item * items); }
  FlatLimits limits(int lanes) const { return {lanes, std::min(max_flat_weights, max_weights_per_item * items)}; }
};

void flatten_slow_loops(std::vector<ScheduleItem>& items, int lanes) {
  for (ScheduleItem& item : items) {
    if (item.rows || item.node->op != &op::loop) continue;
    if (const Pieces body(item.body); body.are_short()) item.flat = flatten_loop(*item.node, body.limits(lanes));
    if (item.flat && !item.flat->max_rows) item.body.clear();
    flatten_slow_loops(item.body, lanes);
  }
}

}  // namespace

void use_flat_programs(std::vector<ScheduleItem>& items, std::span<const Expr> results, int lanes) {
  const Pieces all(items);
  const bool is_worth_it = std::ranges::count_if(items, does_work) > max_separate_items && all.are_short();
  const std::shared_ptr<const FlatPlan> plan = is_worth_it ? flatten_graph(results, all.limits(lanes)) : nullptr;
  if (!plan) return flatten_slow_loops(items, lanes);
  items.clear();
  items.push_back({.flat = plan, .reads = plan->inputs, .writes = plan->outputs});
}

}  // namespace gyre
