// Residuals are the values of a forward step that are stored for the backward loop. Each takes memory for every step,
// so whatever is cheap to compute again from the others is not stored (rematerialization):
//
//     c = f * c0 + i * g;  h = o * tanh(c)      the gates are stored; tanh(c) is computed again
//
// Views, broadcasts and the like are always computed again. Elementwise work is, if its operands are stored anyway or
// are smaller than its result. What the gradient needs beyond those is stored, such as an activation of a product.

#include "core/autodiff/residuals.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

bool is_smaller(const Expr& operand, const Expr& result) {
  return element_count(operand.shape()) != element_count(result.shape());
}

/// The gradient finds the chosen operand by equality. An operand that is computed again may round otherwise, as when a
/// multiplication is fused with an addition in only one of the loops, and would then not equal a stored result.
bool chooses_an_operand(const Node& node) {
  return node.op == &op::max || node.op == &op::maximum || node.op == &op::minimum;
}

class ResidualChooser {
 public:
  ResidualChooser(const Loop& loop, std::span<const Expr> gradients, std::span<const Expr> seeds)
      : loop_(loop), nodes_(nodes_needed(gradients, loop.scope)), backward_(seeds.begin(), seeds.end()) {
    for (const Loop::Carry& carry : loop.carries) carries_.insert(carry.parameter);
    for (const Node* node : nodes_) {
      if (std::ranges::any_of(node->operands, [&](const Expr& x) { return backward_.contains(x); })) {
        for (const Expr& output : node->outputs()) backward_.insert(output);
      }
    }
    needed_.insert(gradients.begin(), gradients.end());
  }

  std::vector<Expr> choose() {
    spread_need([&](const Node& node) { return always_recomputed(node); });
    // Going forwards, a value that must be stored makes those that follow from it free.
    for (const Node* node : nodes_) {
      if (backward_.contains(node->output()) || carries_.contains(node->output())) continue;
      if (node->op == &op::parameter || follows_cheaply(*node)) derived_.insert(node);
    }
    spread_need([&](const Node& node) { return always_recomputed(node) || derived_.contains(&node); });
    std::vector<Expr> stored;
    for (const Node* node : nodes_) {
      if (always_recomputed(*node) || derived_.contains(node)) continue;
      // Last to first, so that a loop's step count comes before the outputs that have it as their size.
      for (int i = static_cast<int>(node->types.size()) - 1; i >= 0; --i) {
        if (needed_.contains(node->output(i))) stored.push_back(node->output(i));
      }
    }
    return stored;
  }

 private:
  /// Going backwards, marks as needed the operands of each needed node that is `recomputed`, and the sizes in needed
  /// shapes.
  template <class Recomputed>
  void spread_need(const Recomputed& recomputed) {
    for (auto position = nodes_.rbegin(); position != nodes_.rend(); ++position) {
      const Node& node = **position;
      std::vector<Expr> sizes;
      bool needed = false;
      for (const Expr& output : node.outputs()) {
        if (!needed_.contains(output)) continue;
        needed = true;
        for (const Dim& dim : output.shape()) collect_atoms(dim, sizes);
      }
      needed_.insert(sizes.begin(), sizes.end());
      if (needed && recomputed(node)) {
        needed_.insert(node.operands.begin(), node.operands.end());
        needed_.insert(node.sizes.begin(), node.sizes.end());
      }
    }
  }

  bool always_recomputed(const Node& node) const {
    if (backward_.contains(node.output())) return true;
    if (node.op == &op::parameter) return false;
    if (loop_.recompute) return true;
    // Computing it again would need the array as it was at each step.
    if (std::ranges::any_of(node.operands, [&](const Expr& x) { return type_of(x).array && is_local(x); }))
      return false;
    if ((node.op->traits.cheap && node.op != &op::slice) || chooses_an_operand(node)) return true;
    return std::ranges::any_of(node.outputs(), [&](const Expr& x) { return varies_in_shape(x, loop_.scope); });
  }

  /// Whether the node adds nothing as large as itself to what is stored anyway.
  bool follows_cheaply(const Node& node) const {
    if (!node.op->traits.elementwise && !node.op->traits.cheap) return false;
    return std::ranges::all_of(node.operands, [&](const Expr& x) {
      return !is_local(x) || needed_.contains(x) || derived_.contains(x.node()) ||
             (node.op != &op::slice && is_smaller(x, node.output()));
    });
  }

  bool is_local(const Expr& x) const { return x.node()->scope == loop_.scope; }

  const Loop& loop_;
  std::vector<Node*> nodes_;
  /// The values that depend on a seed, and so belong to the backward step.
  std::unordered_set<Expr> backward_;
  std::unordered_set<Expr> carries_;
  std::unordered_set<Expr> needed_;
  /// The nodes that follow cheaply from what is stored, and the parameters that the backward loop can read again.
  std::unordered_set<const Node*> derived_;
};

}  // namespace

std::vector<Expr> choose_residuals(const Loop& loop, std::span<const Expr> gradients, std::span<const Expr> seeds) {
  return ResidualChooser(loop, gradients, seeds).choose();
}

}  // namespace gyre
