#include "compile/schedule.hpp"

#include <algorithm>

#include "compile/rows/fuse.hpp"
#include "compile/rows/row_loop.hpp"
#include "compile/rows/row_passes.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

bool takes_no_step(const Node* node) {
  return node->op == &op::input || node->op == &op::symbol || node->op == &op::constant || node->op == &op::parameter;
}

class Scheduler {
 public:
  explicit Scheduler(const Passes& passes) : passes_(passes) {}

  std::vector<Step> schedule(std::span<const Expr> results, const Scope* scope) {
    std::vector<Node*> nodes = nodes_needed(results, scope);
    std::erase_if(nodes, takes_no_step);
    std::vector<Step> steps;
    for (Group& group : fuse_nodes(nodes, results, passes_.fuse)) {
      Step& step = steps.emplace_back(Step{group.node, std::move(group.block)});
      if (step.node == nullptr || step.node->op != &op::loop) continue;
      if (passes_.fuse) step.rows = lower_loop(*step.node, true);
      if (passes_.fuse && !step.rows) step.rows = lower_loop(*step.node, false);
      if (!step.rows) step.body = schedule(loop_of(*step.node).results(), loop_of(*step.node).scope);
    }
    if (passes_.plan_memory) trim_stored_sequences(steps, results);
    for (Step& step : steps) finish(step);
    find_last_uses(steps, results, scope);
    return steps;
  }

 private:
  void finish(Step& step) const {
    if (step.rows) {
      RowPlan& plan = *step.rows;
      if (plan.loop != nullptr) mark_phases(plan, passes_);
      combine_instructions(plan);
      if (passes_.plan_memory) elide_copies(plan);
      assign_stages(plan);
      step.reads = values_read(plan);
      step.writes = plan.results;
      if (plan.loop != nullptr) step.writes.push_back(plan.loop->outputs().back());
    } else {
      step.reads = step.node->operands;
      step.reads.insert(step.reads.end(), step.node->sizes.begin(), step.node->sizes.end());
      step.writes = step.node->outputs();
      // A product in the body may read the tensors that its matrix is made of.
      for (const Step& inner : step.body) {
        for (const Expr& x : inner.reads) {
          if (x.node()->scope->depth <= step.node->scope->depth) step.reads.push_back(x);
        }
      }
    }
    for (const Expr& x : step.writes) {
      for (const Dim& dim : x.shape()) collect_atoms(dim, step.reads);
    }
  }

  /// Also drops the steps whose results nothing reads.
  void find_last_uses(std::vector<Step>& steps, std::span<const Expr> results, const Scope* scope) const {
    std::unordered_set<Expr> needed(results.begin(), results.end());
    std::vector<Step> kept;
    for (; !steps.empty(); steps.pop_back()) {
      Step& step = steps.back();
      if (std::ranges::none_of(step.writes, [&](const Expr& x) { return needed.contains(x); })) continue;
      for (const auto* values : {&step.writes, &step.reads}) {
        for (const Expr& x : *values) {
          if (needed.insert(x).second && x.node()->scope == scope && passes_.plan_memory) step.last_uses.push_back(x);
        }
      }
      kept.push_back(std::move(step));
    }
    steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  }

  const Passes& passes_;
};

std::string describe_rows(const RowPlan& plan, const std::string& indent) {
  std::string text = message(indent, plan.name, ", ", plan.rows, plan.rows == 1 ? " row" : " rows");
  std::optional<RowPhase> phase;
  for (const RowInstruction& instruction : plan.instructions) {
    if (plan.loop == nullptr) {
      text += phase ? ", " : ": ";
    } else {
      text += phase == instruction.phase ? ", " : message("\n", indent, "  ", to_string(instruction.phase), ": ");
    }
    text += describe(instruction);
    phase = instruction.phase;
  }
  return text + "\n";
}

}  // namespace

std::vector<Step> make_schedule(const Program& program, std::span<const Expr> results, const Passes& passes) {
  return Scheduler(passes).schedule(results, root_scope(program.graph));
}

std::string describe(const std::vector<Step>& steps, const std::string& indent) {
  std::string text;
  for (const Step& step : steps) {
    if (step.rows) {
      text += describe_rows(*step.rows, indent);
    } else if (step.node->op == &op::loop) {
      text +=
          message(indent, "loop ", loop_of(*step.node).name, ", step by step\n", describe(step.body, indent + "  "));
    } else if (!step.node->op->traits.view && step.node->op != &op::variable) {
      text += message(indent, step.node->op->name, " ", step.node->output(), "\n");
    }
  }
  return text;
}

}  // namespace gyre
