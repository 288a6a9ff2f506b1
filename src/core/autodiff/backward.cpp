// Reverse-mode differentiation, as a transformation of the graph: gradients are ordinary nodes, so they can be compiled
// with the rest and differentiated again.
//
// `backpropagate` first marks the varied values, which depend on what is differentiated by. It then visits the nodes
// from last to first. Each op's derivative takes the gradients of its outputs and adds a term to that of each varied
// operand. A value's terms are summed only when all are known, so that those which each touch a part of it can be
// joined.

#include "core/autodiff/backward.hpp"

#include <algorithm>

#include "core/ops/support.hpp"

namespace gyre {
namespace {

std::vector<Node*> nodes_within(std::span<const Expr> ys, const Subgraph& subgraph) {
  std::vector<Node*> found;
  std::unordered_set<const Node*> seen;
  const auto reach = [&](const Expr& x) {
    Node* node = x.node();
    const bool inside = node->id >= subgraph.first_id && (subgraph.scope == nullptr || node->scope == subgraph.scope);
    if (inside && seen.insert(node).second) found.push_back(node);
  };
  for (const Expr& y : ys) reach(y);
  for (std::size_t next = 0; next < found.size();) {
    for (const Expr& operand : found[next++]->operands) reach(operand);
  }
  std::ranges::sort(found, {}, &Node::id);
  return found;
}

/// The writes that build `x` from zeros by adding to parts of it, last first; none if it is not built so.
std::vector<const Node*> partial_additions(Expr x) {
  std::vector<const Node*> chain;
  for (; made_by(x, op::scatter_add) || made_by(x, op::array_add); x = x.node()->operands[0]) chain.push_back(x.node());
  if (!made_by(x, op::array_new) && !is_filled_with(x, 0)) chain.clear();
  return chain;
}

/// Replaces the gradients of disjoint slices, each padded to the whole, by one concatenation, as for a cell's gates:
///
///     pad(di) + pad(df) + pad(dg) + pad(do)   becomes   concat(di, df, dg, do)
void join_padded_terms(std::vector<Expr>& terms) {
  const auto begin_of = [](const Expr& x) -> const Dim& { return x.node()->attributes.dims[0]; };
  const auto axis_of = [](const Expr& x) { return static_cast<int>(x.node()->attributes.ints[0]); };
  std::vector<Expr> padded;
  std::vector<Expr> others;
  for (const Expr& term : terms) {
    const bool joins = made_by(term, op::pad) && begin_of(term).is_constant() &&
                       term.node()->operands[0].shape(axis_of(term)).is_constant() &&
                       (padded.empty() || axis_of(term) == axis_of(padded[0]));
    (joins ? padded : others).push_back(term);
  }
  if (padded.size() < 2) return;
  std::ranges::stable_sort(padded, {}, [&](const Expr& x) { return begin_of(x).value(); });
  const int axis = axis_of(padded[0]);
  std::vector<Expr> parts;
  std::int64_t end = 0;
  const auto add_zeros = [&](const Dim& count) {
    Shape shape = padded[0].shape();
    shape[static_cast<std::size_t>(axis)] = count;
    if (count != 0) parts.push_back(padded[0].graph().zeros(padded[0].dtype(), shape));
  };
  for (const Expr& term : padded) {
    if (begin_of(term).value() < end) {
      others.push_back(term);
      continue;
    }
    add_zeros(begin_of(term) - end);
    parts.push_back(term.node()->operands[0]);
    end = begin_of(term).value() + parts.back().shape(axis).value();
  }
  add_zeros(padded[0].shape(axis) - end);
  others.push_back(concat(parts, axis));
  terms = std::move(others);
}

}  // namespace

Expr sum_to_shape(const Expr& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int extra = x.rank() - static_cast<int>(shape.size());
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < extra || shape[static_cast<std::size_t>(axis - extra)] != x.shape(axis)) axes.push_back(axis);
  }
  return reshape(sum(x, axes, true), shape);
}

Expr accumulate(const Expr& accumulator, const Expr& term) {
  const std::vector<const Node*> additions = partial_additions(term);
  if (additions.empty())
    return type_of(accumulator).array ? apply(op::array_sum, {accumulator, term}) : accumulator + term;
  Expr result = accumulator;
  for (auto addition = additions.rbegin(); addition != additions.rend(); ++addition) {
    const Node& node = **addition;
    result = apply(*node.op, {result, node.operands[1], node.operands[2]}, node.attributes);
  }
  return result;
}

void Backward::add(const Expr& x, const Expr& term) {
  if (!term.defined() || !wants(x)) return;
  const Expr summed = sum_to_shape(term, x.shape());
  terms_[x].push_back(subgraph_->adjust_term ? subgraph_->adjust_term(x, summed) : summed);
}

Expr Backward::summed_gradient(const Expr& x) {
  const auto found = terms_.find(x);
  if (found == terms_.end()) return {};
  std::vector<Expr>& terms = found->second;
  join_padded_terms(terms);
  std::ranges::stable_partition(terms, [](const Expr& term) { return partial_additions(term).empty(); });
  Expr result = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) result = accumulate(result, terms[i]);
  terms = {result};
  return result;
}

void propagate_variation(std::span<Node* const> nodes, std::unordered_set<Expr>& varied) {
  for (const Node* node : nodes) {
    if (node->op->differentiate == nullptr) continue;
    if (std::ranges::none_of(node->operands, [&](const Expr& operand) { return varied.contains(operand); })) continue;
    for (const Expr& output : node->outputs()) {
      if (is_floating(output.dtype())) varied.insert(output);
    }
  }
}

std::vector<Expr> backpropagate(std::span<const Expr> ys, std::span<const Expr> seeds, std::span<const Expr> xs,
                                const Subgraph& subgraph) {
  Backward backward;
  backward.subgraph_ = &subgraph;
  backward.varied_.insert(xs.begin(), xs.end());
  const std::vector<Node*> nodes = nodes_within(ys, subgraph);
  propagate_variation(nodes, backward.varied_);
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (!seeds[i].defined()) continue;
    backward.add(ys[i], type_of(ys[i]).array ? seeds[i] : require_shape(seeds[i], ys[i].shape(), "vjp: a seed"));
  }
  for (auto position = nodes.rbegin(); position != nodes.rend(); ++position) {
    const Node& node = **position;
    if (node.op->differentiate == nullptr) continue;
    if (std::ranges::none_of(node.operands, [&](const Expr& operand) { return backward.wants(operand); })) continue;
    const LayerLabel label(node.output().graph(), node.layer);
    backward.node_ = &node;
    backward.gradients_.clear();
    for (const Expr& output : node.outputs()) backward.gradients_.push_back(backward.summed_gradient(output));
    if (std::ranges::any_of(backward.gradients_, &Expr::defined)) node.op->differentiate(backward);
  }
  std::vector<Expr> gradients;
  gradients.reserve(xs.size());
  for (const Expr& x : xs) gradients.push_back(backward.summed_gradient(x));
  return gradients;
}

}  // namespace gyre
