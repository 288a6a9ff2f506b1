// Ops that work along axes.
#include <algorithm>
#include <cmath>

#include "core/graph/dim_terms.hpp"
#include "exchange/onnx_import/loop_builder.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

using Axes = std::vector<int>;

/// `reduce` keeps the axes, with size 1.
Expr reduction(Call& c, Expr (*reduce)(Call&, const Expr&, const Axes&)) {
  const Expr x = c[0];
  Axes axes = c.axes(1, x.rank());
  if (!c.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  const Expr result = cast(reduce(c, x, axes), x.dtype());
  Shape kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) kept.push_back(x.shape(axis));
  }
  return c.flag("keepdims", true) ? result : reshape(result, kept);
}

Expr as_real(const Expr& x) { return is_floating(x.dtype()) ? x : cast(x, float64); }

Expr largest_of(Call& /*call*/, const Expr& x, const Axes& axes) {
  if (x.dtype() == boolean) return sum(x, axes, true) > 0;
  return max(x, axes, true);
}

Expr smallest_of(Call& call, const Expr& x, const Axes& axes) {
  if (x.dtype() == boolean) return !largest_of(call, !x, axes);
  // Unlike -x, this cannot overflow.
  return is_floating(x.dtype()) ? min(x, axes, true) : -1 - max(-1 - x, axes, true);
}

Expr log_sum_of_exponentials(Call& /*call*/, const Expr& given, const Axes& axes) {
  const Expr x = as_real(given);
  const Expr top = stop_gradient(max(x, axes, true));
  const Expr shift = select(is_finite(top), top, 0);
  return log(sum(exp(x - shift), axes, true)) + shift;
}

/// Combines the elements along `axis` in turn, from `unit` on. The results are the last value and all of them.
LoopResults accumulate(Call& c, const Expr& x, int axis, double unit, bool reverse, bool exclusive) {
  const Expr steps = move_axis(x, axis, 0);
  const Expr start = c.graph.full(x.dtype(), part_of_shape(steps, 1, x.rank()), unit);
  LoopBuilder loop(c.graph, {.name = c.node.name, .steps = steps.shape(0), .reverse = reverse});
  const Expr before = loop.add_carry(start);
  const Expr element = loop.add_sequence(steps);
  const Expr after = unit == 0 ? before + element : before * element;
  loop.set_next(0, after);
  loop.add_output(exclusive ? before : after);
  return loop.finish();
}

Expr product_of_all(Call& c, const Expr& given, const Axes& axes) {
  // As of a shape, whose product must stay a size.
  if (given.rank() == 1 && !axes.empty() && KnownValues::has_dims(given))
    return vector_of(c.graph, {element_count(c.known.dims(given))});
  Expr x = given;
  for (const int axis : axes) x = expand_dims(accumulate(c, x, axis, 1, false, false).finals[0], axis);
  return x;
}

Expr running_total(Call& c, double unit) {
  const int axis = axis_in(c.constant(1).item<std::int64_t>(), c[0].rank());
  const bool reverse = c.flag("reverse");
  return move_axis(accumulate(c, c[0], axis, unit, reverse, c.flag("exclusive")).stacks[0], 0, axis);
}

Expr position_of_extreme(Call& c, bool is_largest) {
  const int axis = c.axis(0, c[0].rank());
  const Expr x = is_largest ? c[0] : is_floating(c[0].dtype()) ? -c[0] : -1 - c[0];
  const Expr position =
      c.flag("select_last_index") ? c.graph.value_of(x.shape(axis) - 1) - argmax(flip(x, axis), axis) : argmax(x, axis);
  return c.flag("keepdims", true) ? expand_dims(position, axis) : position;
}

/// Before opset 13, these ops work on all the axes from `axis` on at once.
Expr along_one_axis(Call& c, Expr (*function)(const Expr&, int)) {
  const Expr x = c[0];
  const int axis = c.axis(c.opset() < 13 ? 1 : -1, x.rank());
  if (c.opset() >= 13) return function(x, axis);
  const Shape merged = joined(part_of_shape(x, 0, axis), {element_count(part_of_shape(x, axis, x.rank()))});
  return reshape(function(reshape(x, merged), axis), x.shape());
}

Expr hard_maximum(const Expr& x, int axis) {
  return move_axis(one_hot(argmax(x, axis), x.shape(axis), x.dtype()), -1, axis);
}

/// Ranks each element by how many come before it, which takes time in the square of the axis.
Expr top_k(Call& c) {
  const int axis = c.axis(-1, c[0].rank());
  const Expr x = move_axis(c[0], axis, -1);
  c.flag("sorted");  // A sorted result serves either way.
  const Expr own = expand_dims(x, -1);
  const Expr other = expand_dims(x, -2);
  const Expr position = c.graph.iota(int64, x.shape(-1));
  const Expr better = c.flag("largest", true) ? other > own : other < own;
  const Expr rank = sum(better || (other == own && position < expand_dims(position, 1)), {-1});
  const Expr chosen = expand_dims(rank, -2) == expand_dims(slice(position, 0, 0, c.dim(1)), 1);
  c.give(1, move_axis(sum(select(chosen, position, 0), {-1}), -1, axis));
  return move_axis(sum(select(chosen, other, 0), {-1}), -1, axis);
}

template <auto Reduce>
Expr reducing(Call& c) {
  return reduction(c, [](Call&, const Expr& x, const Axes& axes) { return Reduce(x, axes); });
}

Expr total_of(const Expr& x, const Axes& axes) { return sum(x, axes, true); }
Expr mean_of(const Expr& x, const Axes& axes) { return mean(as_real(x), axes, true); }
Expr total_size(const Expr& x, const Axes& axes) { return total_of(abs(x), axes); }
Expr total_square(const Expr& x, const Axes& axes) { return total_of(x * x, axes); }
Expr length_of(const Expr& x, const Axes& axes) { return sqrt(total_square(as_real(x), axes)); }
Expr log_of_total(const Expr& x, const Axes& axes) { return log(total_of(as_real(x), axes)); }

}  // namespace

Operators reduction_operators() {
  return {{"ArgMax", [](Call& c) { return position_of_extreme(c, true); }},
          {"ArgMin", [](Call& c) { return position_of_extreme(c, false); }},
          {"CumProd", [](Call& c) { return running_total(c, 1); }},
          {"CumSum", [](Call& c) { return running_total(c, 0); }},
          {"Hardmax", [](Call& c) { return along_one_axis(c, hard_maximum); }},
          {"LogSoftmax", [](Call& c) { return along_one_axis(c, log_softmax); }},
          {"ReduceL1", reducing<total_size>},
          {"ReduceL2", reducing<length_of>},
          {"ReduceLogSum", reducing<log_of_total>},
          {"ReduceLogSumExp", [](Call& c) { return reduction(c, log_sum_of_exponentials); }},
          {"ReduceMax", [](Call& c) { return reduction(c, largest_of); }},
          {"ReduceMean", reducing<mean_of>},
          {"ReduceMin", [](Call& c) { return reduction(c, smallest_of); }},
          {"ReduceProd", [](Call& c) { return reduction(c, product_of_all); }},
          {"ReduceSum", reducing<total_of>},
          {"ReduceSumSquare", reducing<total_square>},
          {"Softmax", [](Call& c) { return along_one_axis(c, softmax); }},
          {"TopK", top_k}};
}

}  // namespace gyre::onnx_import
