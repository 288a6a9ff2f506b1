// Ops that need no primitive of their own.
#include <limits>

#include "core/ops/support.hpp"

namespace gyre {
namespace {

/// The largest element along `axis`, to subtract before exponentiating; 0 where there is no finite one.
Expr exponent_shift(const Expr& x, int axis) {
  const Expr largest = stop_gradient(max(x, {axis}, true));
  return select(is_finite(largest), largest, 0);
}

}  // namespace

Expr Expr::operator[](std::int64_t index) const {
  const Dim position = index < 0 ? shape(0) + index : Dim(index);
  return squeeze(apply(op::slice, {*this}, {.ints = {0}, .dims = {position, 1}}), 0);
}

Expr Expr::operator[](const Expr& index) const { return gather(*this, index); }

Expr clamp(const Expr& x, const Operand& low, const Operand& high) {
  // As in PyTorch, a bound that is a number takes all of the gradient at a tie, and any other takes half.
  const Expr raised = Promotion::number(low) ? select(x <= low, low, x) : maximum(x, low);
  return Promotion::number(high) ? select(raised >= high, high, raised) : minimum(raised, high);
}

Expr is_finite(const Expr& x) { return abs(x) < std::numeric_limits<double>::infinity(); }

Expr square(const Expr& x) { return x * x; }

// Written so that NaN passes through.
Expr relu(const Expr& x) { return select(x <= 0, 0, x); }

Expr softplus(const Expr& x) {
  const Expr positive = x > 0;
  return select(positive, x, 0) + log1p(exp(select(positive, -x, x)));
}

Expr zeros_like(const Expr& x) { return x.graph().zeros(x.dtype(), x.shape()); }

Expr ones_like(const Expr& x) { return x.graph().full(x.dtype(), x.shape(), 1); }

Expr log_sum_exp(const Expr& x, int axis) {
  const Expr shift = exponent_shift(x, axis);
  return log(sum(exp(x - shift), {axis}, true)) + shift;
}

Expr softmax(const Expr& x, int axis) {
  const Expr weights = exp(x - exponent_shift(x, axis));
  return weights * (1 / sum(weights, {axis}, true));
}

Expr log_softmax(const Expr& x, int axis) {
  const Expr shifted = x - exponent_shift(x, axis);
  return shifted - log(sum(exp(shifted), {axis}, true));
}

std::vector<Expr> split(const Expr& x, int parts, int axis) {
  const Dim& size = x.shape(axis);
  if (parts < 1 || size / parts * parts != size)
    fail("split: axis ", axis, " of ", x, " has no ", parts, " equal parts");
  std::vector<Expr> pieces;
  pieces.reserve(static_cast<std::size_t>(parts));
  for (int i = 0; i < parts; ++i) pieces.push_back(slice(x, axis, size / parts * i, size / parts * (i + 1)));
  return pieces;
}

Expr stack(const std::vector<Expr>& parts, int axis) {
  std::vector<Expr> expanded;
  expanded.reserve(parts.size());
  for (const Expr& part : parts) expanded.push_back(expand_dims(part, axis));
  return concat(expanded, axis);
}

Expr one_hot(const Expr& indices, const Dim& classes, DType dtype) {
  if (!is_integer(indices.dtype())) fail("one_hot: the indices must be integers, but are ", indices);
  return cast(expand_dims(indices, -1) == indices.graph().iota(indices.dtype(), classes), dtype);
}

}  // namespace gyre
