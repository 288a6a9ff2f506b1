// Turns an optimised graph into a schedule. In each scope it fuses nodes into blocks, lowers each loop to a row program
// if it can, runs the passes on row programs, and finds each value's last use. A loop takes the first form that fits: a
// row for each row of the batch, the whole body as one row, or step by step with a schedule of its own for the body.
#include "compile/schedule.hpp"

#include <algorithm>

#include "compile/flat/flat_program.hpp"
#include "compile/rows/fuse.hpp"
#include "compile/rows/row_loop.hpp"
#include "compile/rows/row_passes.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

bool needs_no_item(const Node* node) {
  return node->op == &op::input || node->op == &op::symbol || node->op == &op::constant || node->op == &op::parameter;
}

class Scheduler {
 public:
  Scheduler(const Program& program, const Passes& passes, const Target& target)
      : program_(program), passes_(passes), target_(target) {}

  std::vector<ScheduleItem> schedule(std::span<const Expr> results, const Scope* scope) {
    std::vector<Node*> nodes = nodes_needed(results, scope);
    std::erase_if(nodes, needs_no_item);
    std::vector<ScheduleItem> items;
    for (Group& group : fuse_nodes(nodes, results, passes_.fuse)) {
      ScheduleItem& item = items.emplace_back(ScheduleItem{group.node, std::move(group.block)});
      if (item.node == nullptr || item.node->op != &op::loop) continue;
      if (passes_.fuse) {
        LoopPlan plan = plan_loop(*item.node, program_.recomputed);
        item.rows = std::move(plan.rows);
        item.reason = std::move(plan.choice.reason);
      }
      if (!item.rows) item.body = schedule(loop_of(*item.node).results(), loop_of(*item.node).scope);
    }
    if (passes_.plan_memory) trim_stored_sequences(items, results);
    for (ScheduleItem& item : items) finish(item);
    order_private_tensors(items);
    drop_unread(items, results);
    if (target_.overlaps_loops) gather_independent_loops(items);
    if (passes_.plan_memory) find_last_uses(items, results, scope);
    return items;
  }

 private:
  void finish(ScheduleItem& item) const {
    if (item.rows) {
      RowPlan& plan = *item.rows;
      if (plan.loop != nullptr) mark_phases(plan, passes_);
      combine_instructions(plan);
      if (target_.fuses != nullptr) order_for_fusion(plan, target_);
      if (passes_.plan_memory) elide_copies(plan);
      if (passes_.plan_memory && target_.blocks_for_caches) reuse_states(plan);
      if (passes_.plan_memory && target_.blocks_for_caches) split_into_groups(plan);
      assign_stages(plan);
      if (passes_.plan_memory && target_.blocks_for_caches) mark_transfers_in_place(plan);
      share_buffers_among_groups(plan);
      if (target_.fuses != nullptr) mark_regions(plan, target_);
      if (passes_.plan_memory && target_.blocks_for_caches) borrow_results(plan);
      item.reads = values_read(plan);
      item.writes = plan.results;
      if (plan.loop != nullptr) item.writes.push_back(plan.loop->outputs().back());
    } else {
      item.reads = item.node->operands;
      item.reads.insert(item.reads.end(), item.node->sizes.begin(), item.node->sizes.end());
      item.writes = item.node->outputs();
      // A product in the body may read the tensors that its matrix is made of.
      for (const ScheduleItem& inner : item.body) {
        for (const Expr& x : inner.reads) {
          if (x.node()->scope->depth <= item.node->scope->depth) item.reads.push_back(x);
        }
      }
    }
    for (const Expr& x : item.writes) {
      for (const Dim& dim : x.shape()) collect_atoms(dim, item.reads);
    }
  }

  static void drop_unread(std::vector<ScheduleItem>& items, std::span<const Expr> results) {
    std::unordered_set<Expr> needed(results.begin(), results.end());
    std::vector<ScheduleItem> kept;
    for (; !items.empty(); items.pop_back()) {
      ScheduleItem& item = items.back();
      if (std::ranges::none_of(item.writes, [&](const Expr& x) { return needed.contains(x); })) continue;
      needed.insert(item.reads.begin(), item.reads.end());
      kept.push_back(std::move(item));
    }
    items.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  }

  /// Liveness analysis.
  static void find_last_uses(std::vector<ScheduleItem>& items, std::span<const Expr> results, const Scope* scope) {
    std::unordered_set<Expr> needed(results.begin(), results.end());
    for (auto item = items.rbegin(); item != items.rend(); ++item) {
      for (const auto* values : {&item->writes, &item->reads}) {
        for (const Expr& x : *values) {
          if (needed.insert(x).second && x.node()->scope == scope) item->last_uses.push_back(x);
        }
      }
    }
  }

  const Program& program_;
  const Passes& passes_;
  const Target& target_;
};

std::string describe_reason(const ScheduleItem& item) { return item.reason.empty() ? "" : ", because " + item.reason; }

std::string describe_rows(const ScheduleItem& item, const std::string& indent) {
  const RowPlan& plan = *item.rows;
  std::string text = message(indent, plan.name, ", ", plan.rows, plan.rows == 1 ? " row" : " rows",
                             plan.groups > 1 ? message(" of ", plan.groups, " groups") : "",
                             item.is_beside_previous ? ", independent of the last" : "", describe_reason(item));
  std::optional<RowPhase> phase;
  for (std::size_t i = 0; i < plan.instructions.size(); i = region_end(plan, i)) {
    const RowInstruction& instruction = plan.instructions[i];
    if (plan.loop == nullptr) {
      text += phase ? ", " : ": ";
    } else {
      text += phase == instruction.phase ? ", " : message("\n", indent, "  ", to_string(instruction.phase), ": ");
    }
    text += describe(plan, i);
    phase = instruction.phase;
  }
  return text + "\n";
}

}  // namespace

std::vector<ScheduleItem> make_schedule(const Program& program, std::span<const Expr> results, const Passes& passes,
                                        const Target& target) {
  return Scheduler(program, passes, target).schedule(results, root_scope(program.graph));
}

std::string describe(const std::vector<ScheduleItem>& items, const std::string& indent) {
  std::string text;
  for (const ScheduleItem& item : items) {
    if (item.rows) {
      text += describe_rows(item, indent);
    } else if (item.flat) {
      text += message(indent, item.node == nullptr ? "" : message("loop ", loop_of(*item.node).name, ", "),
                      describe(*item.flat), "\n", describe(item.body, indent + "  "));
    } else if (item.node->op == &op::loop) {
      text += message(indent, "loop ", loop_of(*item.node).name, ", step by step", describe_reason(item), "\n",
                      describe(item.body, indent + "  "));
    } else if (!item.node->op->traits.view && item.node->op != &op::variable) {
      text += message(indent, item.node->op->name, " ", item.node->output(), "\n");
    }
  }
  return text;
}

}  // namespace gyre
