// Ops that cut values up, join them, or pad them.
#include <algorithm>

#include "exchange/onnx_import/loop_builder.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

/// Exporters write a huge number for "to the end".
constexpr std::int64_t beyond_any_axis = 1'000'000'000;

/// A slice's bound as a position from `low` to `high`.
Dim clamped_bound(KnownValues& known, const Dim& bound, const Dim& size, const Dim& low, const Dim& high) {
  if (bound.is_constant() && !size.is_constant()) {
    if (bound.value() >= beyond_any_axis) return high;
    if (bound.value() <= -beyond_any_axis) return low;
  }
  return known.smaller(known.larger(bound + known.is_negative(bound) * size, low), high);
}

Expr slice_along(Call& c, const Expr& x, int axis, const Dim& start, const Dim& end, std::int64_t step) {
  if (step == 0) fail("it has a step of 0");
  const Dim& size = x.shape(axis);
  const Dim begin =
      step > 0 ? clamped_bound(c.known, start, size, 0, size) : clamped_bound(c.known, end, size, -1, size - 1) + 1;
  const Dim stop =
      step > 0 ? clamped_bound(c.known, end, size, 0, size) : clamped_bound(c.known, start, size, 0, size - 1) + 1;
  const Dim span = c.known.larger(stop - begin, 0);
  Expr part = part_along(c, x, axis, begin, span);
  if (step < 0) part = flip(part, axis);
  const std::int64_t stride = std::abs(std::clamp<std::int64_t>(step, -(std::int64_t{1} << 40), std::int64_t{1} << 40));
  return stride == 1 ? part : gather(part, c.graph.iota(int64, (span + stride - 1) / stride) * stride, axis);
}

Expr slice_op(Call& c) {
  Expr x = c[0];
  const Shape starts = c.dims(1);
  const Shape ends = c.dims(2);
  const std::vector<int> axes = c.has(3) ? c.axes(3, x.rank()) : axis_range(0, static_cast<int>(starts.size()));
  const Sizes steps = c.has(4) ? c.constant_integers(4) : Sizes(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    fail("its starts, ends, axes and steps differ in number");
  for (std::size_t i = 0; i < axes.size(); ++i) x = slice_along(c, x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Expr concat_op(Call& c) {
  std::vector<Expr> parts = c.all_inputs();
  const int axis = axis_in(c.required("axis", Attribute::Kind::integer).integers[0], parts[0].rank());
  const Expr first = parts[0];
  // PyTorch joins an empty vector to a value of any shape.
  std::erase_if(parts, [&](const Expr& part) { return part.shape() == Shape{0} || part.shape(axis) == 0; });
  if (parts.empty()) return first;
  // A size that one part has as a constant is then known of the whole.
  Shape shape = parts[0].shape();
  for (const Expr& part : parts) {
    for (int other = 0; other < parts[0].rank(); ++other) {
      if (other != axis && !shape[other].is_constant() && part.shape(other).is_constant())
        shape[other] = part.shape(other);
    }
  }
  parts[0] = require_shape(parts[0], shape, "Concat: a part");
  return concat(parts, axis);
}

Expr split_op(Call& c) {
  const Expr x = c[0];
  const int axis = c.axis(0, x.rank());
  const auto count = std::ssize(c.node.outputs);
  const Sizes listed = c.integers("split");
  Shape sizes(listed.begin(), listed.end());
  if (c.has(1) && KnownValues::has_dims(c[1])) {
    sizes = c.dims(1);
  } else if (c.has(1)) {
    for (const std::int64_t size : c.constant_integers(1)) sizes.emplace_back(size);
  }
  if (c.integer("num_outputs", count) != count || count == 0) fail("its num_outputs is not the number of its outputs");
  if (sizes.empty()) {
    sizes.assign(static_cast<std::size_t>(count), (x.shape(axis) + count - 1) / count);
    sizes.back() = x.shape(axis) - sizes.back() * (count - 1);
  }
  if (std::ssize(sizes) != count) fail("it has ", sizes.size(), " sizes for ", count, " outputs");
  Shape whole = x.shape();
  whole[axis] = 0;
  for (const Dim& size : sizes) {
    if (size.is_constant() && size.value() < 0) fail("it has the bad sizes ", sizes);
    whole[axis] = whole[axis] + size;
  }
  const Expr checked = require_shape(x, whole, "Split: its input");
  Dim begin = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    c.give(i, slice(checked, axis, begin, begin + sizes[i]));
    begin = begin + sizes[i];
  }
  return {};
}

/// The `count` elements from the position `first` on, which lie outside the axis.
Expr padding_of(Call& c, const Expr& x, int axis, const std::string& mode, const Dim& first, const Dim& count) {
  if (mode == "constant") {
    Shape shape = x.shape();
    shape[axis] = count;
    return broadcast_to(c.scalar(2), shape);
  }
  const Expr size = c.graph.value_of(x.shape(axis));
  const Expr position = c.graph.iota(int64, count) + c.graph.value_of(first);
  if (mode == "edge") return gather(x, minimum(maximum(position, 0), size - 1), axis);
  if (mode == "wrap") return gather(x, position % size, axis);
  const Expr period = maximum(2 * size - 2, 1);
  return gather(x, minimum(position % period, period - position % period), axis);
}

Expr pad_op(Call& c) {
  Expr x = c[0];
  const Shape pads = c.dims(1);
  const std::string mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const std::vector<int> axes = c.has(3) ? c.axes(3, x.rank()) : axis_range(0, x.rank());
  if (pads.size() != 2 * axes.size()) fail("it has ", pads.size(), " pads for ", axes.size(), " axes");
  const Tensor* fill = c.has(2) ? c.known.constant(c[2]) : nullptr;
  const bool adds_zeros = mode == "constant" && (!c.has(2) || (fill != nullptr && fill->item<double>() == 0));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const Dim before = c.known.larger(pads[i], 0);
    const Dim after = c.known.larger(pads[i + axes.size()], 0);
    // A negative pad cuts elements off: of a constant padding too, but before the other modes read them.
    const auto cut = [&] {
      const Dim end = x.shape(axis) + pads[i + axes.size()] - after;
      if (end.is_constant() && end.value() < 0) fail("it cuts more off than ", x, " has");
      x = slice(x, axis, before - pads[i], end);
    };
    if (mode != "constant") cut();
    if (adds_zeros) {
      x = pad(x, axis, before, after);
    } else {
      std::vector<Expr> parts{x};
      if (before != 0) parts.insert(parts.begin(), padding_of(c, x, axis, mode, 0 - before, before));
      if (after != 0) parts.push_back(padding_of(c, x, axis, mode, x.shape(axis), after));
      x = concat(parts, axis);
    }
    if (mode == "constant") cut();
  }
  return x;
}

}  // namespace

Expr part_along(Call& call, const Expr& x, int axis, const Dim& begin, const Dim& count) {
  const Dim& size = x.shape(axis);
  const bool is_last_step = !size.is_constant() && begin == size - 1 && count == 1 && call.known.at_least(size, 1) &&
                            current_scope(call.graph) == root_scope(call.graph) &&
                            std::ranges::count(call.translator.recurrences, size, &Translator::Recurrence::steps) > 0;
  if (!is_last_step) return slice(x, axis, begin, begin + count);
  const Expr steps = move_axis(x, axis, 0);
  const Expr start = call.graph.zeros(x.dtype(), part_of_shape(steps, 1, x.rank()));
  LoopBuilder loop(call.graph, {.name = call.node.name, .steps = size});
  loop.add_carry(start);
  loop.set_next(0, loop.add_sequence(steps));
  return expand_dims(loop.finish().finals[0], axis);
}

Operators slice_operators() {
  return {{"Concat", concat_op}, {"Pad", pad_op}, {"Slice", slice_op}, {"Split", split_op}};
}

}  // namespace gyre::onnx_import
