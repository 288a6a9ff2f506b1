#pragma once

#include <unordered_set>

#include "core/graph/rewrite.hpp"

namespace gyre {

/// Builds values anew in their own graph, with int8 products in the place of those that multiply by weights, and with
/// embeddings rounded. It knows no layer: a matrix counts if it is made of nothing but weights and constants.
///
/// As it is, it serves training: weights stay float32, and gradients pass through each rounding as if it were not
/// there.
class Int8Rewriter : public Rewriter {
 public:
  using Rewriter::Rewriter;

  std::vector<Expr> rewritten(const std::vector<Expr>& values) { return run(values, root_scope(target())); }
  Expr rewritten(const Expr& value) { return rewritten(std::vector{value})[0]; }

 protected:
  /// Asked for each product or look-up that could be rounded.
  virtual bool accepts(const Node& /*node*/) { return true; }
  /// What an int8 product is to take for `weights`, which are `[..., outputs, inputs]`.
  virtual Expr prepared(const Expr& weights) { return weights; }
  virtual Expr look_up(const Expr& table, const Expr& indices);

 private:
  std::vector<Expr> visit(const Node& node) final;
  void classify(const Node& node);
  bool can_round(const Node& node, std::size_t weights, int inputs_axis);
  Expr product(const Node& node);

  /// The nodes that need no input, size or state; and those that need a loop's state.
  std::unordered_set<const Node*> fixed_;
  std::unordered_set<const Node*> stateful_;
};

/// A value's node and all that it needs, each after its operands, whichever bodies they are in.
std::vector<const Node*> nodes_behind(const Expr& x);

}  // namespace gyre
