#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/ops/support.hpp"
#include "core/ops/walk.hpp"

namespace gyre {
namespace {

Type reduced_type(const Node& node) {
  Type type = type_of(node.operands[0]);
  expect(node, type.dtype != boolean, "it needs a numeric operand; cast it");
  const std::vector<std::int64_t>& axes = node.attributes.ints;
  expect(node, std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(), "an axis is given twice");
  for (std::size_t i = 0; i < axes.size(); ++i) type.shape[axis_attribute(node, i)] = 1;
  return type;
}

/// Gives each element of the result as a fold over the reduced axes, in a wider type than the operand's.
template <class T, class Total, class Fold>
void reduce(const Evaluation& e, Total initial, const Fold& fold) {
  const Sizes& shape = e.operand(0).shape();
  const Strides strides = broadcast_strides(shape, shape.size());
  Strides reduced;
  reduced.fill(1);
  for (const std::int64_t axis : e.node.attributes.ints) {
    reduced[static_cast<std::size_t>(axis)] = shape[static_cast<std::size_t>(axis)];
  }
  const Walk start({reduced.data(), shape.size()}, {strides});
  T* out = elements<T>(e.result);
  for (Walk kept(e.result.shape(), {strides}); !kept.done(); kept.next()) {
    for (std::int64_t k = 0; k < kept.length(); ++k) {
      const T* in = elements<T>(e.operand(0)) + kept.offset(0) + k * kept.stride(0);
      Total total = initial;
      for (Walk w = start; !w.done(); w.next()) {
        for (std::int64_t i = 0; i < w.length(); ++i) total = fold(total, in[w.offset(0) + i * w.stride(0)]);
      }
      *out++ = static_cast<T>(total);
    }
  }
}

void evaluate_sum(const Evaluation& e) {
  with_type(e.result.dtype(), [&]<class T>(T) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t>;
    reduce<T>(e, Total{0}, [](Total total, T x) { return total + static_cast<Total>(x); });
  });
}

template <class T>
bool beats(T x, T best) {
  return x > best || (std::isnan(static_cast<double>(x)) && !std::isnan(static_cast<double>(best)));
}

void evaluate_max(const Evaluation& e) {
  with_type(e.result.dtype(), [&]<class T>(T) {
    T lowest = std::numeric_limits<T>::lowest();
    if constexpr (std::is_floating_point_v<T>) lowest = -std::numeric_limits<T>::infinity();
    reduce<T>(e, lowest, [](T best, T x) { return beats(x, best) ? x : best; });
  });
}

void evaluate_argmax(const Evaluation& e) {
  const Sizes& shape = e.operand(0).shape();
  const auto axis = static_cast<std::size_t>(e.integer(0));
  const std::int64_t inner = product_of(shape, axis + 1, shape.size());
  if (shape[axis] == 0 && e.result.size() > 0) fail("argmax: axis ", axis, " of ", e.operand(0), " is empty");
  with_type(e.operand(0).dtype(), [&]<class T>(T) {
    for (std::int64_t out = 0; out < e.result.size(); ++out) {
      const T* in = elements<T>(e.operand(0)) + out / inner * inner * shape[axis] + out % inner;
      std::int64_t best = 0;
      for (std::int64_t i = 1; i < shape[axis]; ++i) best = beats(in[i * inner], in[best * inner]) ? i : best;
      elements<std::int64_t>(e.result)[out] = best;
    }
  });
}

void differentiate_sum(Backward& b) { b.add(0, broadcast_to(b.gradient(), b.operand(0).shape())); }

void differentiate_max(Backward& b) {
  const Expr chosen = b.operand(0) == b.result();
  const Expr ties = apply(op::sum, {cast(chosen, b.result().dtype())}, b.node().attributes);
  b.add(0, select(chosen, b.gradient() / ties, 0));
}

RowAxis sum_row_axis(const Node& node, std::span<const RowAxis> operands) {
  return std::ranges::count(node.attributes.ints, operands[0]) > 0 ? rows_summed : operands[0];
}

Type argmax_type(const Node& node) {
  expect_attributes(node, 1, 0);
  return {int64, reduced_type(node).shape};
}

std::vector<int> all_axes(const Expr& x) {
  std::vector<int> axes(x.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Expr reduce(const Op& op, const Expr& x, const std::vector<int>& axes, bool keep_axes) {
  if (axes.empty()) return x;
  Attributes attributes;
  for (const int axis : axes) attributes.ints.push_back(resolve_axis(axis, x.rank(), op.name));
  std::ranges::sort(attributes.ints);
  const Expr result = apply(op, {x}, attributes);
  if (keep_axes) return result;
  Shape kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(attributes.ints, axis)) kept.push_back(x.shape(axis));
  }
  return reshape(result, kept);
}

}  // namespace

const Op op::sum{"sum", 1, reduced_type, evaluate_sum, differentiate_sum, {}, sum_row_axis};
const Op op::max{"max", 1, reduced_type, evaluate_max, differentiate_max, {}, row_axis_unless_acted_on};
const Op op::argmax{"argmax", 1, argmax_type, evaluate_argmax, nullptr, {.may_fail = true}, row_axis_unless_acted_on};

std::vector<const Op*> reducing_ops() { return {&op::sum, &op::max, &op::argmax}; }

Expr sum(const Expr& x, const std::vector<int>& axes, bool keep_axes) {
  return reduce(op::sum, x.dtype() == boolean ? cast(x, int64) : x, axes, keep_axes);
}

Expr mean(const Expr& x, const std::vector<int>& axes, bool keep_axes) {
  if (!is_floating(x.dtype())) fail("mean: it needs a floating-point operand, but got ", x, "; cast it");
  Dim count = 1;
  for (const int axis : axes) count = count * x.shape(axis);
  const Expr total = sum(x, axes, keep_axes);
  return count.is_constant() ? total / count.value() : total / x.graph().value_of(count);
}

Expr max(const Expr& x, const std::vector<int>& axes, bool keep_axes) { return reduce(op::max, x, axes, keep_axes); }
Expr min(const Expr& x, const std::vector<int>& axes, bool keep_axes) { return -max(-x, axes, keep_axes); }
Expr sum(const Expr& x) { return sum(x, all_axes(x)); }
Expr mean(const Expr& x) { return mean(x, all_axes(x)); }
Expr max(const Expr& x) { return max(x, all_axes(x)); }
Expr min(const Expr& x) { return min(x, all_axes(x)); }
Expr argmax(const Expr& x, int axis) { return reduce(op::argmax, x, {axis}, false); }

}  // namespace gyre
