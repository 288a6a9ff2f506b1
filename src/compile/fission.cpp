#include "compile/fission.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/graph/rewrite.hpp"

namespace gyre {

const Node& rebuild_loop(Graph& graph, Loop description) {
  const auto is_sequence = [&](const Expr& x) {
    return std::ranges::any_of(description.sequences, [&](const Loop::Sequence& s) { return s.parameter.is(x); });
  };
  const std::vector<Expr> used = values_at_cut(description, description.results(), is_sequence);
  std::erase_if(description.sequences, [&](const Loop::Sequence& s) {
    return std::ranges::none_of(used, [&](const Expr& x) { return x.is(s.parameter); });
  });
  Rewriter rewriter(graph);
  OpenScope scope(graph, description.name);
  Loop fresh = rewriter.start_body(description, scope);
  rewriter.finish_body(description, fresh);
  scope.close();
  return make_loop(graph, std::move(fresh));
}

Fission::Fission(const Node& node, const std::function<bool(const Expr&)>& is_first, const std::vector<Expr>& handed,
                 bool per_row) {
  const Loop& loop = loop_of(node);
  Graph& graph = node.output().graph();
  const ReopenedScope around(graph, node.scope);
  const LayerLabel label(graph, node.layer);
  Loop early = loop;
  Loop late = loop;
  early.enter = early.proceed = {};
  std::erase_if(early.carries, [&](const Loop::Carry& c) { return !is_first(c.parameter); });
  std::erase_if(late.carries, [&](const Loop::Carry& c) { return is_first(c.parameter); });
  std::erase_if(early.outputs, [&](const Loop::Output& o) { return !is_first(o.value); });
  std::erase_if(late.outputs, [&](const Loop::Output& o) { return is_first(o.value); });
  const auto has_state = [](const Loop& part) {
    return std::ranges::any_of(part.carries, [](const Loop::Carry& c) { return is_floating(c.parameter.dtype()); });
  };
  if (!loop.name.ends_with(" part)"))
    (has_state(early) ? late : early).name += has_state(early) ? " (late part)" : " (early part)";

  std::vector<std::size_t> positions;
  for (const Expr& x : handed) {
    const auto is_same = [&](const Loop::Output& output) { return output.value.is(x) && output.per_row == per_row; };
    positions.push_back(std::ranges::find_if(early.outputs, is_same) - early.outputs.begin());
    if (positions.back() == early.outputs.size()) early.outputs.push_back({x, per_row});
  }
  first = &rebuild_loop(graph, early);
  const LoopResults from_first(*first);
  for (std::size_t i = 0; i < handed.size(); ++i)
    late.sequences.push_back({from_first.stacks[positions[i]], handed[i], per_row});
  second = &rebuild_loop(graph, late);
  const LoopResults from_second(*second);

  const auto interleave = [&](const auto& members, auto key, const std::vector<Expr>& firsts,
                              const std::vector<Expr>& seconds) {
    auto next_first = firsts.begin();
    auto next_second = seconds.begin();
    for (const auto& member : members) results.push_back(is_first(member.*key) ? *next_first++ : *next_second++);
  };
  interleave(loop.carries, &Loop::Carry::parameter, from_first.finals, from_second.finals);
  interleave(loop.outputs, &Loop::Output::value, from_first.stacks, from_second.stacks);
  results.push_back(from_second.steps_taken);
}

std::vector<Expr> values_at_cut(const Loop& loop, std::vector<Expr> results,
                                const std::function<bool(const Expr&)>& is_cut) {
  std::vector<Expr> found;
  for (std::unordered_set<Expr> seen; !results.empty();) {
    const Expr x = results.back();
    results.pop_back();
    if (x.node()->scope != loop.scope || !seen.insert(x).second) continue;
    if (is_cut(x)) {
      found.push_back(x);
    } else {
      results.insert(results.end(), x.node()->operands.begin(), x.node()->operands.end());
      results.insert(results.end(), x.node()->sizes.begin(), x.node()->sizes.end());
    }
  }
  return found;
}

}  // namespace gyre
