#include "exchange/onnx/small_values.hpp"

#include <algorithm>

#include "core/graph/op.hpp"

namespace gyre {
namespace {

bool is_among(const Node& node, std::initializer_list<const Op*> ops) { return std::ranges::count(ops, node.op) > 0; }

/// Whether the result can be as small as an operand, and then has that one's relative error.
bool passes_digits_on(const Node& node) {
  return node.op->traits.view ||
         is_among(node, {&op::multiply, &op::divide, &op::add, &op::negate, &op::maximum, &op::minimum, &op::select,
                         &op::sum, &op::max, &op::cast, &op::broadcast, &op::transpose, &op::flip, &op::slice, &op::pad,
                         &op::concat, &op::gather});
}

}  // namespace

void SmallValues::search(std::span<const Expr> results, const Scope* scope) {
  for (const Node* node : nodes_needed(results, scope)) {
    if (!searched_.insert(node).second) continue;
    if (node->op == &op::loop) {
      link_loop(*node);
      search(loop_of(*node).results(), loop_of(*node).scope);
    }
    if (is_among(*node, {&op::log, &op::sqrt, &op::rsqrt, &op::pow})) mark(node->operands[0]);
    if (node->op == &op::divide) mark(node->operands[1]);
    // Following these further would reach the gates of most cells, and slow them for nothing.
    if (is_among(*node, {&op::divide, &op::less, &op::less_equal, &op::equal, &op::sign, &op::argmax})) {
      for (const Expr& operand : node->operands) {
        if (made_by(operand, op::sigmoid)) mark(operand);
      }
    }
  }
}

void SmallValues::mark(const Expr& x) {
  for (std::vector<Expr> open{x}; !open.empty();) {
    const Expr next = open.back();
    open.pop_back();
    if (!is_floating(next.dtype()) || !marked_.insert(next).second) continue;
    const std::vector<Expr>& more = passes_digits_on(*next.node()) ? next.node()->operands : sources_[next];
    open.insert(open.end(), more.begin(), more.end());
  }
}

void SmallValues::link_loop(const Node& node) {
  const Loop& loop = loop_of(node);
  const LoopResults results(node);
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    const Loop::Carry& carry = loop.carries[i];
    sources_[carry.parameter] = {carry.initial, carry.next};
    sources_[results.finals[i]] = {carry.parameter};
  }
  for (const Loop::Sequence& sequence : loop.sequences) sources_[sequence.parameter] = {sequence.source};
  for (std::size_t i = 0; i < loop.outputs.size(); ++i) sources_[results.stacks[i]] = {loop.outputs[i].value};
}

}  // namespace gyre
