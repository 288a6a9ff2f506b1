// Loop fission, to make more loops fit for a row program, which computes only floats for each row. Whatever else a body
// does without needing its states, such as drawing a dropout mask or counting, moves to a loop of its own. That runs
// first, and hands over its results as sequences:
//
//   loop { m = draw(t); h = f(h, x[t] * m) }    ->    loop { m[t] = draw(t) }
//                                                     loop { h = f(h, x[t] * m[t]) }
//
// A loop that is still unfit will run step by step. That form knows no lengths, so they become masks in its body.
#include <algorithm>

#include "compile/fission.hpp"
#include "compile/passes.hpp"
#include "compile/rows/loop_rows.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

/// Splits one loop into an early loop, and a late one that has the states.
class EarlyWork {
 public:
  EarlyWork(const Node& node, bool batched)
      : node_(node), loop_(loop_of(node)), facts_(loop_), rows_(loop_, facts_, batched) {}

  /// The results of two loops that together equal the node, if the second is fit for a row program.
  std::optional<std::vector<Expr>> split() {
    // What is handed over grows with the steps, which nothing else in such a loop does.
    if (loop_.sequences.empty() && loop_.outputs.empty()) return std::nullopt;
    if (!rows_.exist() || !choose_early_work()) return std::nullopt;
    std::vector<Expr> late;
    for (const Loop::Carry& carry : loop_.carries) {
      if (!is_early(carry.parameter)) late.push_back(carry.next);
    }
    for (const Loop::Output& output : loop_.outputs) {
      if (!is_early(output.value)) late.push_back(output.value);
    }
    const auto is_first = [&](const Expr& x) { return is_early(x); };
    const std::vector<Expr> handed = values_at_cut(loop_, late, is_first);
    const auto can_be_loaded = [&](const Expr& x) { return fits_in_words(x) && !varies_in_shape(x, loop_.scope); };
    const auto is_work = [](const Expr& x) { return is_floating(x.dtype()); };
    if (std::ranges::none_of(late, is_work) || !std::ranges::all_of(handed, can_be_loaded)) return std::nullopt;
    const Fission fission(node_, is_first, handed);
    const Loop& second = loop_of(*fission.second);
    const BodyFacts facts(second);
    return LoopRows(second, facts, rows_.batched()).obstacle().empty() ? std::optional(fission.results) : std::nullopt;
  }

 private:
  bool is_early(const Expr& x) const { return early_.contains(x.node()); }

  /// Fills `early_` with what a row program cannot compute, and all that this needs. False if there is none, or if it
  /// needs a state.
  bool choose_early_work() {
    std::vector<Expr> wanted;
    std::unordered_set<const Node*> needs_state;
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      const Loop::Carry& carry = loop_.carries[i];
      const bool is_floats = carry.parameter.dtype() == float32 && fits_in_words(carry.parameter);
      const bool has_rows = rows_.axis(rows_.is_accumulator(i) ? carry.next : carry.parameter) != rows_shared;
      if (is_floats && has_rows) {
        needs_state.insert(carry.parameter.node());
      } else {
        wanted.insert(wanted.end(), {carry.parameter, carry.next});
      }
    }
    const auto is_late = [&](const Expr& x) { return needs_state.contains(x.node()); };
    // The others are sums over the rows, which go straight to accumulators.
    const std::vector<Node*> needed = rows_.nodes();
    const std::unordered_set<const Node*> of_each_row(needed.begin(), needed.end());
    for (const Node* node : loop_.nodes) {
      if (std::ranges::any_of(node->operands, is_late) || std::ranges::any_of(node->sizes, is_late)) {
        needs_state.insert(node);
      } else if (of_each_row.contains(node) && !rows_.can_compute(*node)) {
        wanted.push_back(node->output());
      }
    }
    if (wanted.empty() || std::ranges::any_of(wanted, is_late)) return false;
    for (const Node* node : nodes_needed(wanted, loop_.scope)) early_.insert(node);
    // Both loops have these of their own.
    for (const Loop::Sequence& sequence : loop_.sequences) early_.erase(sequence.parameter.node());
    early_.erase(loop_.active.node());
    return true;
  }

  const Node& node_;
  const Loop& loop_;
  BodyFacts facts_;
  LoopRows rows_;
  std::unordered_set<const Node*> early_;
};

class RowLoopPreparer : public Rewriter {
 public:
  RowLoopPreparer(Graph& target, const Passes& passes) : Rewriter(target), passes_(passes) {}

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (node.op != &op::loop) return copy(node);
    const LoopForm form = passes_.fuse ? choose_form(loop_of(node)).form : LoopForm::step_by_step;
    for (const LoopForm faster : {LoopForm::rows, LoopForm::one_row}) {
      if (form == faster) return copy(node);
      if (!passes_.fuse || !passes_.hoist) continue;
      if (const auto parts = EarlyWork(node, faster == LoopForm::rows).split()) return run(*parts, node.scope);
    }
    if (!loop_of(node).lengths.defined()) return copy(node);
    const ReopenedScope around(node.output().graph(), node.scope);
    const LayerLabel label(node.output().graph(), node.layer);
    return run(without_lengths(node), node.scope);
  }

  const Passes& passes_;
};

}  // namespace

Program prepare_row_loops(const Program& program, const Passes& passes) {
  return rewrite_program<RowLoopPreparer>(program, passes);
}

}  // namespace gyre
