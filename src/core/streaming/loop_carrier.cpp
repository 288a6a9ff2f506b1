#include "core/streaming/loop_carrier.hpp"

#include <algorithm>

#include "core/graph/graph_state.hpp"
#include "core/messages/message.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

constexpr std::string_view state_stem = "carried_loop_";

}  // namespace

bool is_loop_state(const Variable& variable) { return variable.name().find(state_stem) != std::string::npos; }

LoopCarrier::LoopCarrier(Graph& graph, const StepFlow& flow, Updates updates, Side side)
    : Rewriter(graph),
      flow_(flow),
      side_(side),
      given_(std::move(updates)),
      loops_(flow.restarting_loops().begin(), flow.restarting_loops().end()) {
  std::vector<Expr> values;
  for (const Update& update : given_) {
    written_.insert(update.variable.stored());
    values.push_back(update.value);
  }
  for (const Node* node : nodes_needed(values, root_scope(graph))) {
    for (std::size_t i = 0; node->op == &op::loop && i < loop_of(*node).carries.size(); ++i) {
      if (written_.contains(node->operands[i])) written_.insert(node->output(static_cast<int>(i)));
    }
  }

  for (const SplitLoop& split : GraphState::of(graph).split_loops) {
    const Loop& whole = loop_of(*split.whole);
    for (std::size_t i = 0; side == Side::test && i < split.results.size(); ++i)
      in_one_piece_[split.results[i]] = split.whole->output(static_cast<int>(i));
    if (side == Side::test || !loops_.contains(split.whole)) continue;
    if (uses_position(whole)) {
      fail("the loop '", whole.name, "' reads its position, which cannot run on from batch to batch with checkpoint ",
           "or truncate_gradient; count the steps in a carry");
    }
    for (std::size_t i = 0; i < whole.carries.size(); ++i) {
      const Expr& initial = whole.carries[i].initial;
      if (flow.is_constant(initial) && !written_.contains(initial.node()->operands[0]))
        last_of_pieces_[initial] = split.results[i];
    }
  }
}

Expr LoopCarrier::rewritten(const Expr& x) { return x.defined() ? run({&x, 1}, root_scope(target()))[0] : x; }

Updates LoopCarrier::updates() {
  Updates all;
  for (const Update& update : given_) all.push_back({update.variable, rewritten(update.value)});
  // Rewriting one may add another.
  for (std::size_t next = 0; next < added_.size();) {
    const Update update = added_[next++];
    all.push_back({update.variable, rewritten(update.value)});
  }
  return all;
}

std::vector<Expr> LoopCarrier::needs(const Node& node) {
  std::vector<Expr> wholes;
  for (const Expr& output : node.outputs()) {
    if (in_one_piece_.contains(output)) wholes.push_back(in_one_piece_.at(output));
  }
  return wholes.empty() ? node.operands : wholes;
}

std::vector<Expr> LoopCarrier::visit(const Node& node) {
  if (node.scope != root_scope(target())) return copy(node);
  std::vector<Expr> outputs = node.outputs();
  if (std::ranges::any_of(outputs, [&](const Expr& x) { return in_one_piece_.contains(x); })) {
    for (Expr& output : outputs) output = in_one_piece_.contains(output) ? (*this)(in_one_piece_.at(output)) : Expr();
    return outputs;
  }
  if (last_of_pieces_.contains(outputs[0])) return {start_from_state(outputs[0], last_of_pieces_.at(outputs[0]))};
  if (loops_.contains(&node)) return carried_loop(node);
  const auto is_replaced = [&](const Expr& x) { return !(*this)(x).is(x); };
  const bool changes = std::ranges::any_of(node.operands, is_replaced) || std::ranges::any_of(node.sizes, is_replaced);
  return changes ? copy(node) : outputs;
}

bool LoopCarrier::is_restarted(const Loop::Carry& carry) const {
  return flow_.is_constant(carry.initial) && !written_.contains(carry.initial);
}

std::vector<Expr> LoopCarrier::carried_loop(const Node& node) {
  Loop loop = loop_of(node);
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    Loop::Carry& carry = loop.carries[i];
    if (is_restarted(carry)) carry.initial = start_from_state(carry.initial, node.output(static_cast<int>(i)));
  }
  Expr first_position;
  if (uses_position(loop)) {
    const Variable position = new_state({int64, {}});
    first_position = position.stored();
    added_.push_back({position, first_position + target().value_of(loop.steps.value_or(0))});
  }

  OpenScope scope(target(), loop.name);
  Loop fresh = start_body(loop, scope);
  if (first_position.defined()) bind(loop.scope->index, first_position + scope.index());
  finish_body(loop, fresh);
  scope.close();
  return make_loop(target(), std::move(fresh)).outputs();
}

Expr LoopCarrier::start_from_state(const Expr& initial, const Expr& last) {
  const Variable state = new_state(type_of(initial));
  added_.push_back({state, last});
  if (is_filled_with(initial, 0)) return state.stored();

  // One for each row, so that a row of a stream can be reset by zeroing its state.
  Shape rows = initial.shape();
  std::ranges::replace_if(rows, &Dim::is_constant, 1);
  const Variable begun = new_state({float32, rows});
  added_.push_back({begun, target().full(float32, rows, 1)});
  return select(begun.stored() > 0, state.stored(), initial);
}

Variable LoopCarrier::new_state(const Type& type) {
  const std::string_view layer = GraphState::of(target()).layer;
  for (int number = 1;; ++number) {
    const std::string name =
        message(layer, layer.empty() ? "" : ".", state_stem, number, side_ == Side::test ? ".test" : ".training");
    if (!target().find_variable(name)) return target().carried_state(name, type.dtype, type.shape);
  }
}

}  // namespace gyre
