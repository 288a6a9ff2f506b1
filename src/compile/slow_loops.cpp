// Hoisting and sinking for a loop that runs step by step. Its products that need no state, and those that feed none,
// get loops of their own. These are row programs, and so multiply many steps at once:
//
//   loop { h = f(h, x[t] W) }              ->    loop { p[t] = x[t] W };  loop { h = f(h, p[t]) }
//   loop { g = f(g); dW += x[t]' g }       ->    loop { g[t] = g = f(g) };  loop { dW += x[t]' g[t] }
#include <algorithm>

#include "compile/fission.hpp"
#include "compile/passes.hpp"
#include "compile/rows/loop_rows.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

bool can_be_handed(const Loop& loop, const std::vector<Expr>& values) {
  return std::ranges::all_of(values,
                             [&](const Expr& x) { return x.dtype() == float32 && !varies_in_shape(x, loop.scope); });
}

std::optional<Fission> hoist_products(const Node& node, const BodyFacts& facts) {
  const Loop& loop = loop_of(node);
  const std::vector<Expr> products = values_at_cut(
      loop, loop.results(), [&](const Expr& x) { return facts.is_product(x) && facts.phase(x) == Phase::before; });
  if (products.empty() || loop.sequences.empty() || !can_be_handed(loop, products)) return std::nullopt;
  // The first loop also takes the steps after the stop.
  if (loop.stops() &&
      std::ranges::any_of(nodes_needed(products, loop.scope), [](const Node* n) { return can_fail(*n); }))
    return std::nullopt;
  return Fission(node, [](const Expr&) { return false; }, products);
}

std::optional<Fission> sink_products(const Node& node, const BodyFacts& facts) {
  const Loop& loop = loop_of(node);
  std::unordered_set<Expr> late;
  std::vector<Expr> factors;
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    const std::optional<std::vector<Expr>>& terms = facts.accumulated_terms(i);
    const auto is_product = [&](const Expr& x) { return facts.is_local(x) && made_by(x, op::outer_sum); };
    if (!terms || !std::ranges::all_of(*terms, is_product)) continue;
    late.insert(loop.carries[i].parameter);
    for (const Expr& term : *terms)
      factors.insert(factors.end(), term.node()->operands.begin(), term.node()->operands.end());
  }
  for (const Loop::Output& output : loop.outputs) {
    if (!facts.is_product(output.value) || facts.phase(output.value) != Phase::after) continue;
    late.insert(output.value);
    factors.push_back(output.value.node()->operands[0]);
  }
  factors = values_at_cut(loop, factors, [](const Expr&) { return true; });
  std::erase_if(factors, [&](const Expr& x) { return made_by(x, op::parameter) && facts.phase(x) == Phase::before; });
  if (late.empty() || loop.stops() || loop.sequences.empty() || !can_be_handed(loop, factors)) return std::nullopt;
  return Fission(node, [&](const Expr& x) { return !late.contains(x); }, factors);
}

class SlowLoopSplitter : public Rewriter {
 public:
  SlowLoopSplitter(Graph& target, const Passes& passes) : Rewriter(target), passes_(passes) {}

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (node.op != &op::loop) return copy(node);
    const Loop& loop = loop_of(node);
    const BodyFacts facts(loop);
    bool has_state = false;
    for (std::size_t i = 0; i < loop.carries.size(); ++i) has_state = has_state || !facts.accumulated_terms(i);
    if (!has_state || loop.branch || loop.lengths.defined() || choose_form(loop).form != LoopForm::step_by_step)
      return copy(node);
    std::optional<Fission> fission = passes_.hoist ? hoist_products(node, facts) : std::nullopt;
    if (!fission && passes_.sink) fission = sink_products(node, facts);
    return fission ? run(fission->results, node.scope) : copy(node);
  }

  const Passes& passes_;
};

}  // namespace

Program hoist_from_slow_loops(const Program& program, const Passes& passes) {
  return rewrite_program<SlowLoopSplitter>(program, passes);
}

}  // namespace gyre
