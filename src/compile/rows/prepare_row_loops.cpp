// Loop fission, to make more loops fit for a row program, which computes only floats for each row. Whatever else a body
// does without needing its states, such as drawing a dropout mask or counting, moves to a loop of its own. That runs
// first, and hands over its results as sequences:
//
//   loop { m = draw(t); h = f(h, x[t] * m) }    ->    loop { m[t] = draw(t) }
//                                                     loop { h = f(h, x[t] * m[t]) }
//
// A loop that is still unfit will run step by step. That form knows no lengths, so they become masks in its body.
#include <algorithm>

#include "compile/passes.hpp"
#include "compile/rows/row_loop.hpp"

namespace gyre {
namespace {

/// Splits one loop into an early loop, and a late one that has the states.
class LoopFission {
 public:
  LoopFission(const Node& node, bool batched)
      : node_(node),
        loop_(loop_of(node)),
        graph_(node.output().graph()),
        facts_(loop_),
        rows_(loop_, facts_, batched) {}

  /// The results of two loops that together equal the node, if the second is fit for a row program.
  std::optional<std::vector<Expr>> split() {
    // What is handed over grows with the steps, which nothing else in such a loop does.
    if (loop_.sequences.empty() && loop_.outputs.empty()) return std::nullopt;
    if (!rows_.exist() || !choose_early_work()) return std::nullopt;
    const ReopenedScope around(graph_, node_.scope);
    const LayerLabel label(graph_, node_.layer);
    Loop early = loop_;
    Loop late = loop_;
    early.name += " (early part)";
    std::erase_if(early.carries, [&](const Loop::Carry& c) { return !is_early(c.parameter); });
    std::erase_if(late.carries, [&](const Loop::Carry& c) { return is_early(c.parameter); });
    std::erase_if(early.outputs, [&](const Loop::Output& o) { return !is_early(o.value); });
    std::erase_if(late.outputs, [&](const Loop::Output& o) { return is_early(o.value); });
    if (late.carries.empty() && late.outputs.empty()) return std::nullopt;

    const std::size_t own_outputs = early.outputs.size();
    const std::vector<Expr> handed = handed_over(late);
    for (const Expr& x : handed) {
      if (!fits_in_words(x) || varies_in_shape(x, loop_.scope)) return std::nullopt;
      early.outputs.push_back({x});
    }
    const LoopResults first(build(early));
    for (std::size_t i = 0; i < handed.size(); ++i)
      late.sequences.push_back({first.stacks[own_outputs + i], handed[i]});
    const Node& second = build(late);
    if (!lower_loop(second, rows_.batched())) return std::nullopt;
    return interleave(first, LoopResults(second));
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
    for (const Node* node : loop_.nodes) {
      if (std::ranges::any_of(node->operands, is_late) || std::ranges::any_of(node->sizes, is_late)) {
        needs_state.insert(node);
      } else if (!rows_.can_compute(*node) && !only_feeds_an_accumulator(*node)) {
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

  bool only_feeds_an_accumulator(const Node& node) const {
    Expr x = node.output();
    while (made_by(x, op::reshape)) x = x.node()->operands[0];
    return rows_.axis(x) == rows_summed &&
           facts_.phase(facts_.users(node.output()).empty() ? x : facts_.users(node.output())[0]->output()) ==
               Phase::after;
  }

  /// The values of the early loop that the late one reads.
  std::vector<Expr> handed_over(const Loop& late) const {
    std::vector<Expr> handed;
    std::unordered_set<Expr> seen;
    for (std::vector<Expr> pending = late.results(); !pending.empty();) {
      const Expr x = pending.back();
      pending.pop_back();
      if (!facts_.is_local(x) || !seen.insert(x).second) continue;
      if (is_early(x)) {
        handed.push_back(x);
      } else {
        pending.insert(pending.end(), x.node()->operands.begin(), x.node()->operands.end());
        pending.insert(pending.end(), x.node()->sizes.begin(), x.node()->sizes.end());
      }
    }
    return handed;
  }

  /// A real loop from a description whose "parameters" may be any values of the old body.
  const Node& build(const Loop& description) {
    Rewriter rewriter(graph_);
    OpenScope scope(graph_, description.name);
    Loop fresh = rewriter.start_body(description, scope);
    rewriter.finish_body(description, fresh);
    scope.close();
    return make_loop(graph_, std::move(fresh));
  }

  /// The results of both loops, in the order of the original loop.
  std::vector<Expr> interleave(const LoopResults& first, const LoopResults& second) const {
    std::vector<Expr> results;
    const auto take = [&](const auto& members, auto key, const std::vector<Expr>& early,
                          const std::vector<Expr>& late) {
      std::size_t from_early = 0;
      std::size_t from_late = 0;
      for (const auto& member : members)
        results.push_back(is_early(member.*key) ? early[from_early++] : late[from_late++]);
    };
    take(loop_.carries, &Loop::Carry::parameter, first.finals, second.finals);
    take(loop_.outputs, &Loop::Output::value, first.stacks, second.stacks);
    results.push_back(second.steps_taken);
    return results;
  }

  const Node& node_;
  const Loop& loop_;
  Graph& graph_;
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
    for (const bool batched : {true, false}) {
      if (!passes_.fuse) break;
      if (lower_loop(node, batched)) return copy(node);
      const std::optional<std::vector<Expr>> parts = passes_.hoist ? LoopFission(node, batched).split() : std::nullopt;
      if (parts) return run(*parts, node.scope);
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
