#pragma once

#include <span>
#include <unordered_map>

#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"

namespace gyre {

/// Follows the rows of a batch through a body, to prove them independent. A value not named is shared.
class RowAxes {
 public:
  void set(const Expr& x, RowAxis axis) { axes_[x] = axis; }
  RowAxis operator()(const Expr& x) const;
  /// Gives each of `nodes` its axis from those of its operands.
  void propagate(std::span<Node* const> nodes);

 private:
  std::unordered_map<Expr, RowAxis> axes_;
};

/// `x` with the axis `from` at the position `to`, and the others in their order.
Expr move_axis(const Expr& x, int from, int to);
/// A vector reshaped to lie along `axis` of a value with `rank` axes.
Expr along_axis(const Expr& vector, int rank, int axis);
/// `x` with zeros in the rows that are not active.
Expr keep_active_rows(const Expr& active, const Expr& x, int axis);

}  // namespace gyre
