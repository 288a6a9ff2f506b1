// Loop unrolling. A row program has no inner loops, so a cell with a few fixed steps of its own, such as those of an
// ODE solver, gets the fast form only once they are written out.
#include "compile/unroll.hpp"

#include <algorithm>

#include "compile/passes.hpp"
#include "core/graph/op.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

/// Bounds the time to compile.
constexpr std::int64_t max_unrolled_nodes = 2048;

/// The nodes that the body will have once its inner loops are unrolled; nothing if it is not to be unrolled itself.
std::optional<std::int64_t> unrolled_size(const Loop& loop) {
  if (loop.stops() || loop.branch || !loop.steps->is_constant()) return std::nullopt;
  const std::int64_t steps = loop.steps->value();
  if (steps < 1 || steps > max_unrolled_steps) return std::nullopt;
  std::int64_t nodes = 0;
  for (const Node* node : loop.nodes) {
    const std::optional<std::int64_t> size = node->op == &op::loop ? unrolled_size(loop_of(*node)) : 1;
    if (!size) return std::nullopt;
    nodes += steps * *size;
  }
  return nodes <= max_unrolled_nodes ? std::optional(nodes) : std::nullopt;
}

bool is_short_inner_loop(const Node& node) {
  return node.op == &op::loop && node.scope->parent != nullptr && unrolled_size(loop_of(node));
}

bool has_short_inner_loop(std::span<Node* const> nodes) {
  return std::ranges::any_of(nodes, [](const Node* node) {
    return node->op == &op::loop && (is_short_inner_loop(*node) || has_short_inner_loop(loop_of(*node).nodes));
  });
}

class InnerLoopUnroller : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::vector<Expr> visit(const Node& node) override {
    return is_short_inner_loop(node) ? run(unrolled(node, loop_of(node).steps->value()), node.scope) : copy(node);
  }
};

}  // namespace

std::vector<Expr> unrolled(const Node& node, std::int64_t steps) {
  Graph& graph = node.output().graph();
  const ReopenedScope around(graph, node.scope);
  const LayerLabel label(graph, node.layer);
  const Loop& loop = loop_of(node);
  if (loop.lengths.defined()) return unrolled(*without_lengths(node)[0].node(), steps);

  std::vector<Expr> results;
  for (const Loop::Carry& carry : loop.carries) results.push_back(carry.initial);
  std::vector<std::vector<Expr>> outputs(loop.outputs.size(), std::vector<Expr>(static_cast<std::size_t>(steps)));
  for (std::int64_t taken = 0; taken < steps; ++taken) {
    const std::int64_t step = loop.reverse ? steps - 1 - taken : taken;
    Rewriter body(graph);
    body.bind(loop.scope->index, graph.value_of(step));
    for (std::size_t i = 0; i < loop.carries.size(); ++i) body.bind(loop.carries[i].parameter, results[i]);
    for (const Loop::Sequence& sequence : loop.sequences) body.bind(sequence.parameter, sequence.source[step]);
    results = body.run(loop.results(), loop.scope);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i][step] = results[loop.carries.size() + i];
    results.resize(loop.carries.size());
  }
  for (const std::vector<Expr>& parts : outputs) results.push_back(stack(parts));
  results.push_back(graph.value_of(steps));
  return results;
}

bool unroll_inner_loops(Program& program) {
  if (!has_short_inner_loop(nodes_needed(program.results, root_scope(program.graph)))) return false;
  program = rewrite_program<InnerLoopUnroller>(program);
  return true;
}

}  // namespace gyre
