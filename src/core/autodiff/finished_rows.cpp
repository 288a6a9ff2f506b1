// In a loop with lengths, a row is finished once its sequence has ended. The body sees zeros there and may make NaN of
// them, as by dividing. That is harmless while the rows stay apart, but a weight's gradient sums over the rows, and NaN
// times zero is NaN. So the gradient masks the operands of whatever combines rows:
//
//     dW += x' dz      becomes      dW += select(active, x, 0)' select(active, dz, 0)
//
// To find those nodes, the axis of the rows is followed through the body, and then through its gradient as that is
// built.

#include "core/autodiff/finished_rows.hpp"

#include <algorithm>

#include "core/graph/graph_state.hpp"
#include "core/ops/support.hpp"

namespace gyre {

FinishedRows::FinishedRows(const Loop& loop) : loop_(loop), active_(loop.active) {
  // Keeping the rows through masks guards more, so masks count only where they must, as in the loop of a gradient.
  if (loop.lengths.defined()) have_no_effect_ = follow_body(false) || follow_body(true);
}

bool FinishedRows::follow_body(bool through_masks) {
  axes_ = {};
  if (active_.defined()) axes_.set(active_, 0);
  for (const Loop::Carry& carry : loop_.carries) axes_.set(carry.parameter, carry.per_row ? 0 : rows_shared);
  for (const Loop::Sequence& s : loop_.sequences) axes_.set(s.parameter, s.per_row ? 0 : rows_shared);
  for (Node* node : loop_.nodes) follow(node, through_masks);
  const auto fits = [&](const Expr& x, bool per_row) { return axis(x) == rows_shared || (per_row && axis(x) == 0); };
  return std::ranges::all_of(loop_.carries, [&](const Loop::Carry& c) { return fits(c.next, c.per_row); }) &&
         std::ranges::all_of(loop_.outputs, [&](const Loop::Output& o) { return fits(o.value, o.per_row); }) &&
         (!loop_.stops() || fits(loop_.proceed, false));
}

void FinishedRows::follow(Node* node, bool through_masks) {
  if (node->op == &op::loop && follow_inner_loop(*node)) return;
  if (node->op == &op::custom_gradient) {
    const std::size_t first_value = node->attributes.gradient->input_gradients.size();
    for (const Expr& output : node->outputs()) axes_.set(output, axis(node->operands[first_value + output.output()]));
    return;
  }
  axes_.propagate({&node, 1});
  if (through_masks && axis(node->output()) >= 0 && is_mask(*node)) axes_.set(node->output(), rows_shared);
}

/// An inner loop keeps the rows apart if its lengths are zero in the finished ones, and it takes rows only as rows.
bool FinishedRows::follow_inner_loop(const Node& node) {
  const Loop& inner = loop_of(node);
  Expr lengths = inner.lengths;
  // The gradient of a loop with a stop condition bounds its lengths by the steps that were taken.
  if (lengths.defined() && made_by(lengths, op::minimum)) lengths = lengths.node()->operands[0];
  if (!lengths.defined() || !is_mask(*lengths.node())) return false;
  const auto is_shared = [&](const Expr& x) { return !x.defined() || axis(x) == rows_shared; };
  const auto fits = [&](const Expr& x, bool per_row, RowAxis rows) {
    return is_shared(x) || (per_row && axis(x) == rows);
  };
  if (!std::ranges::all_of(inner.carries, [&](const Loop::Carry& c) { return fits(c.initial, c.per_row, 0); }) ||
      !std::ranges::all_of(inner.sequences, [&](const Loop::Sequence& s) { return fits(s.source, s.per_row, 1); }) ||
      !std::ranges::all_of(inner.invariants, is_shared) || !std::ranges::all_of(node.sizes, is_shared) ||
      !is_shared(inner.enter)) {
    return false;
  }
  const LoopResults results(node);
  for (std::size_t i = 0; i < inner.carries.size(); ++i)
    axes_.set(results.finals[i], inner.carries[i].per_row ? 0 : rows_shared);
  for (std::size_t i = 0; i < inner.outputs.size(); ++i)
    axes_.set(results.stacks[i], inner.outputs[i].per_row ? 1 : rows_shared);
  return true;
}

bool FinishedRows::is_mask(const Node& node) const {
  if (node.op != &op::select || !is_filled_with(node.operands[2], 0)) return false;
  Expr condition = node.operands[0];
  while (made_by(condition, op::reshape)) condition = condition.node()->operands[0];
  return condition.is(active_);
}

void FinishedRows::start_gradient() {
  if (!loop_.lengths.defined()) return;
  Graph& graph = loop_.lengths.graph();
  if (!active_.defined()) active_ = make_parameter(graph, {boolean, loop_.lengths.shape()});
  axes_.set(active_, 0);
  next_node_ = GraphState::of(graph).nodes.size();
}

void FinishedRows::follow_new_nodes() {
  if (!loop_.lengths.defined()) return;
  for (std::deque<Node>& nodes = GraphState::of(loop_.lengths.graph()).nodes; next_node_ < nodes.size(); ++next_node_) {
    Node& node = nodes[next_node_];
    if (node.scope != loop_.scope) continue;
    follow(&node, true);
    if (axis(node.output()) >= rows_shared) continue;
    combining_.insert(&node);
    for (const Expr& output : node.outputs()) axes_.set(output, rows_shared);
  }
}

Expr FinishedRows::contribution(const Expr& x, const Expr& term) {
  follow_new_nodes();
  return axis(x) == rows_shared && axis(term) >= 0 ? keep_active_rows(active_, term, axis(term)) : term;
}

}  // namespace gyre
