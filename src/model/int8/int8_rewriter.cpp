#include "model/int8/int8_rewriter.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/ops/int8.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

/// With fewer inputs, the scales would take most of what the weights save. Such inputs are also often of very
/// different sizes, as a sound and its controls are, which one scale does not suit.
constexpr std::int64_t min_int8_depth = 8;

}  // namespace

std::vector<const Node*> nodes_behind(const Expr& x) {
  std::vector<const Node*> found{x.node()};
  std::unordered_set<const Node*> seen{x.node()};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const Expr& operand : found[next]->operands) {
      if (seen.insert(operand.node()).second) found.push_back(operand.node());
    }
  }
  std::ranges::sort(found, {}, &Node::id);
  return found;
}

Expr Int8Rewriter::look_up(const Expr& table, const Expr& indices) {
  // Rounding the rows that were found, and not the table, keeps its gradient sparse.
  const Expr rows = gather(table, indices);
  const Int8Formula rounded = quantize_lines(rows);
  return rows + stop_gradient(rounded.integers * rounded.scales - rows);
}

void Int8Rewriter::classify(const Node& node) {
  if (node.op == &op::loop) {
    for (const Loop::Carry& carry : loop_of(node).carries) stateful_.insert(carry.parameter.node());
  }
  if (std::ranges::any_of(node.operands, [&](const Expr& x) { return stateful_.contains(x.node()); }))
    stateful_.insert(&node);
  const bool may_be_fixed = node.op == &op::variable ? !VariableState::of(node.attributes.variable).carried
                                                     : node.op == &op::constant || node.op->evaluate != nullptr;
  if (may_be_fixed && node.sizes.empty() &&
      std::ranges::all_of(node.operands, [&](const Expr& x) { return fixed_.contains(x.node()); }))
    fixed_.insert(&node);
}

bool Int8Rewriter::can_round(const Node& node, std::size_t weights, int inputs_axis) {
  const Expr& matrix = node.operands[weights];
  if (is_int8(node) || matrix.dtype() != float32 || !fixed_.contains(matrix.node()) || fixed_.contains(&node))
    return false;
  const std::int64_t depth = matrix.shape(inputs_axis).value();
  const std::int64_t size = element_count(matrix.shape()).value();
  if (depth < min_int8_depth || depth > max_int8_depth || size == 0) return false;
  // A matrix that is built from fewer weights, such as a product of two thin ones, would make the file larger.
  std::int64_t learned = 0;
  for (const Node* source : nodes_behind(matrix)) {
    if (source->op == &op::variable) learned += element_count(source->types[0].shape).value();
  }
  return size <= learned && accepts(node);
}

Expr Int8Rewriter::product(const Node& node) {
  const Expr& x = node.operands[0];
  const Expr given = (*this)(node.operands[1]);
  const Expr weights = node.attributes.ints.back() != 0 ? given : transpose(given);
  const bool is_joined = made_by(x, op::concat) && x.node()->attributes.ints[0] == x.rank() - 1 &&
                         x.node()->scope == node.scope && node.scope != root_scope(target());
  if (!is_joined) return int8_product((*this)(x), prepared(weights));

  // concat(x, h) W becomes x W1 + h W2. The input and the state each get a scale, and x W1 can be hoisted.
  std::vector<std::vector<Expr>> runs;
  bool needs_state = false;
  for (const Expr& part : x.node()->operands) {
    if (part.shape(-1) == 0) continue;
    if (runs.empty() || stateful_.contains(part.node()) != needs_state) runs.emplace_back();
    runs.back().push_back((*this)(part));
    needs_state = stateful_.contains(part.node());
  }
  if (runs.size() == 1) return int8_product((*this)(x), prepared(weights));
  Expr sum;
  Dim begin = 0;
  for (const std::vector<Expr>& parts : runs) {
    const Expr inputs = concat(parts, -1);
    const Expr term = int8_product(inputs, prepared(slice(weights, -1, begin, begin + inputs.shape(-1))));
    sum = sum.defined() ? sum + term : term;
    begin = begin + inputs.shape(-1);
  }
  return sum;
}

std::vector<Expr> Int8Rewriter::visit(const Node& node) {
  classify(node);
  for (const Op* leaf : {&op::input, &op::symbol, &op::variable, &op::constant}) {
    if (node.op == leaf) return node.outputs();
  }
  const Sizes& ints = node.attributes.ints;
  const bool multiplies = node.op == &op::matmul || (node.op == &op::batch_matmul && ints[0] == 0);
  if (multiplies && can_round(node, 1, ints.back() != 0 ? -1 : -2)) return {product(node)};
  if (node.op == &op::gather && ints[0] == 0 && node.operands[0].rank() == 2 && can_round(node, 0, -1))
    return {look_up((*this)(node.operands[0]), (*this)(node.operands[1]))};
  return copy(node);
}

}  // namespace gyre
