#include "compile/rows/body_facts.hpp"

#include <algorithm>

#include "core/graph/op.hpp"

namespace gyre {

BodyFacts::BodyFacts(const Loop& loop) : loop_(loop) {
  for (const Node* node : loop.nodes) {
    for (const Expr& operand : node->operands) users_[operand].push_back(node);
    for (const Expr& size : node->sizes) users_[size].push_back(node);
  }
  for (const Expr& result : loop.results()) results_.insert(result);

  std::vector<Expr> fed;
  for (const Loop::Carry& carry : loop.carries) {
    std::vector<Expr> terms = addends(carry.next);
    const bool accumulates = is_used_once(carry.parameter) && is_used_once(carry.next) &&
                             made_by(carry.next, op::add) &&
                             std::erase_if(terms, [&](const Expr& x) { return x.is(carry.parameter); }) == 1;
    terms_.push_back(accumulates ? std::optional(terms) : std::nullopt);
    needs_carry_.insert(carry.parameter.node());
    if (!accumulates) fed.push_back(carry.next);
  }
  for (const Node* node : loop.nodes) {
    if (std::ranges::any_of(node->operands, [&](const Expr& x) { return needs_carry_.contains(x.node()); })) {
      needs_carry_.insert(node);
    }
  }
  for (const Node* node : nodes_needed(fed, loop.scope)) feeds_carry_.insert(node);
}

const std::vector<const Node*>& BodyFacts::users(const Expr& x) const {
  static const std::vector<const Node*> none;
  const auto found = users_.find(x);
  return found == users_.end() ? none : found->second;
}

std::vector<Expr> BodyFacts::addends(const Expr& x) const {
  std::vector<Expr> leaves;
  for (std::vector<Expr> pending{x}; !pending.empty();) {
    const Expr next = pending.back();
    pending.pop_back();
    if (made_by(next, op::add) && is_local(next) && (next.is(x) || is_used_once(next))) {
      pending.insert(pending.end(), next.node()->operands.rbegin(), next.node()->operands.rend());
    } else {
      leaves.push_back(next);
    }
  }
  return leaves;
}

bool BodyFacts::ends_a_sum(const Node& node) const {
  const Expr x = node.output();
  return node.op == &op::add && (!is_used_once(x) || is_result(x) || users(x)[0]->op != &op::add);
}

bool BodyFacts::is_product(const Expr& x) const {
  return made_by(x, op::matmul) && is_local(x) && !is_local(x.node()->operands[1]);
}

Phase BodyFacts::phase(const Expr& x) const {
  if (!is_local(x)) return Phase::invariant;
  if (!needs_carry_.contains(x.node())) return Phase::before;
  return feeds_carry_.contains(x.node()) || made_by(x, op::parameter) ? Phase::inside : Phase::after;
}

}  // namespace gyre
