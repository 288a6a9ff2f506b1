#pragma once

#include <unordered_set>

#include "core/graph/rows.hpp"

namespace gyre {

/// For the gradient of a loop with lengths: which values of its body may hold anything, even NaN, in finished rows.
/// Those have a row axis here. A value that was masked by the active rows has none, and may be combined freely.
class FinishedRows {
 public:
  explicit FinishedRows(const Loop& loop);

  /// Whether what the body computes in finished rows reaches no result. Only then may the gradient skip them.
  bool have_no_effect() const { return have_no_effect_; }
  RowAxis axis(const Expr& x) const { return axes_(x); }

  // These follow the gradient of one step while it is built, in the body's scope.
  void start_gradient();
  void add_seed(const Expr& seed) { axes_.set(seed, 0); }
  /// A term of the gradient of `x`, masked if `x` is not bound to rows, since its other terms count in every row.
  Expr contribution(const Expr& x, const Expr& term);
  void follow_new_nodes();

  /// The parameter that those masks use.
  const Expr& active() const { return active_; }
  /// Whether a node of the gradient combines rows, so that its operands must be masked.
  bool combines_rows(const Node& node) const { return combining_.contains(&node); }

 private:
  bool follow_body(bool through_masks);
  void follow(Node* node, bool through_masks);
  bool follow_inner_loop(const Node& node);
  bool is_mask(const Node& node) const;

  const Loop& loop_;
  RowAxes axes_;
  Expr active_;
  bool have_no_effect_ = true;
  std::size_t next_node_ = 0;
  std::unordered_set<const Node*> combining_;
};

}  // namespace gyre
