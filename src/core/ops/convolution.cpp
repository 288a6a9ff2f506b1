// A convolution gathers each window's elements with the channels last, and multiplies them by a matrix. Where the sizes
// are fixed, the compiler turns that gather into the product's own addresses, and nothing is copied.
#include "core/ops/convolution.hpp"

#include <limits>
#include <utility>

#include "core/graph/dim_terms.hpp"
#include "core/graph/rows.hpp"
#include "core/ops/support.hpp"
#include "gyre/core/grad.hpp"

namespace gyre {
namespace {

/// Bounds kernels, strides and dilations, so that their products cannot overflow.
constexpr std::int64_t max_window_spacing = std::int64_t{1} << 24;

Expr channels_last(const Expr& x) { return move_axis(x, 1, x.rank() - 1); }
Expr channels_first(const Expr& x) { return move_axis(x, x.rank() - 1, 1); }

Shape with_size_at(Shape shape, int axis, const Dim& size) {
  shape[static_cast<std::size_t>(axis)] = size;
  return shape;
}

Expr padded_or_cut(Expr x, int axis, Dim before, Dim after, double fill) {
  const auto take_cut = [](Dim& size) {
    return size.is_constant() && size.value() < 0 ? 0 - std::exchange(size, 0) : 0;
  };
  const Dim first = take_cut(before);
  const Dim last = take_cut(after);
  if (fill == 0) {
    x = pad(x, axis, before, after);
  } else if (before != 0 || after != 0) {
    const auto filled = [&](const Dim& size) {
      return x.graph().full(x.dtype(), with_size_at(x.shape(), axis, size), fill);
    };
    std::vector<Expr> parts{x};
    if (before != 0) parts.insert(parts.begin(), filled(before));
    if (after != 0) parts.push_back(filled(after));
    x = concat(parts, axis);
  }
  return slice(x, axis, first, x.shape(axis) - last);
}

void check_windows(const Expr& x, const Sizes& kernel, const WindowSides& sides) {
  if (sides.empty() || x.rank() != std::ssize(sides) + 2 || kernel.size() != sides.size()) {
    fail("a window of ", kernel, " that moves along ", sides.size(), " sides does not suit ", x,
         ", which must be [batch, channels, sides...]");
  }
  for (std::size_t i = 0; i < sides.size(); ++i) {
    for (const std::int64_t size : {kernel[i], sides[i].stride, sides[i].dilation}) {
      if (size < 1 || size > max_window_spacing)
        fail("a window's kernel, stride and dilation must be from 1 to ", max_window_spacing, ", not ", size);
    }
  }
}

Sizes kernel_of(const Expr& weight) {
  Sizes kernel;
  for (int axis = 2; axis < weight.rank(); ++axis) kernel.push_back(weight.shape(axis).value());
  return kernel;
}

/// Replaces an axis by two: which of `count` it is in, and the place within.
Expr with_axis_split(const Expr& x, int axis, const Dim& count, const Dim& size) {
  Shape shape = with_size_at(x.shape(), axis, size);
  shape.insert(shape.begin() + axis, count);
  return reshape(x, shape);
}

Expr with_axes_joined(const Expr& x, int axis) {
  Shape shape = with_size_at(x.shape(), axis + 1, x.shape(axis) * x.shape(axis + 1));
  shape.erase(shape.begin() + axis);
  return reshape(x, shape);
}

/// Puts `dilation - 1` zeros between the elements.
Expr dilated(const Expr& x, int axis, std::int64_t dilation) {
  const Expr spaced = with_axes_joined(pad(expand_dims(x, axis + 1), axis + 1, 0, dilation - 1), axis);
  return slice(spaced, axis, 0, spaced.shape(axis) - (dilation - 1));
}

}  // namespace

Expr sliding_windows(const Expr& x, const Sizes& kernel, const WindowSides& sides, double fill) {
  check_windows(x, kernel, sides);
  Graph& graph = x.graph();
  Expr images = channels_last(x);
  Shape shape{x.shape(0)};
  // For each window and each position in it, the pixel.
  Expr pixels = graph.zeros(int64, {1, 1});
  Dim area = 1;
  bool is_pointwise = true;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    const WindowSide& side = sides[i];
    const int axis = static_cast<int>(i) + 1;
    images = padded_or_cut(images, axis, side.before, side.after, fill);
    const Dim size = images.shape(axis);
    const std::int64_t span = (kernel[i] - 1) * side.dilation;
    if (size.is_constant() && size.value() <= span) fail("a window of ", kernel, " does not fit in ", x);
    const Dim count = (size + (side.stride - 1 - span)) / side.stride;
    const Expr starts = reshape(graph.iota(int64, count) * side.stride, {1, count, 1, 1});
    const Dim windows = pixels.shape(0);
    const Dim taps = pixels.shape(1);
    pixels = reshape(pixels, {windows, 1, taps, 1}) * graph.value_of(size) + starts +
             graph.iota(int64, kernel[i]) * side.dilation;
    pixels = reshape(pixels, {windows * count, taps * kernel[i]});
    shape.push_back(count);
    area = area * size;
    is_pointwise = is_pointwise && kernel[i] == 1 && side.stride == 1;
  }
  shape.insert(shape.end(), {pixels.shape(1), x.shape(1)});
  return reshape(is_pointwise ? images : gather(reshape(images, {x.shape(0), area, x.shape(1)}), pixels, 1), shape);
}

Expr convolution(const Expr& x, const Expr& weight, const WindowSides& sides, std::int64_t groups) {
  const Sizes kernel = kernel_of(weight);
  check_windows(x, kernel, sides);
  const std::int64_t outputs = weight.shape(0).value();
  const std::int64_t inputs = weight.shape(1).value();
  if (groups < 1 || groups > max_window_spacing || outputs % groups != 0 ||
      (x.shape(1).is_constant() && x.shape(1) != inputs * groups)) {
    fail("a convolution of ", x, " in ", groups, " groups cannot have the weights ", weight);
  }
  const Expr checked = require_shape(x, with_size_at(x.shape(), 1, inputs * groups), "a convolution's input");
  const Expr windows = sliding_windows(checked, kernel, sides);
  const Dim& taps = windows.shape(-2);
  Shape shape(windows.shape().begin(), windows.shape().end() - 2);
  // The batch stays an axis of its own where it can, so that the compiler sees that rows are independent.
  const Dim& batch = x.shape(0);
  const Dim count = element_count({shape.begin() + 1, shape.end()});
  shape.emplace_back(outputs);

  const Expr matrices = transpose(reshape(weight, {outputs, inputs, taps}));
  Expr result;
  if (groups == 1) {
    result = linear(reshape(windows, {batch, count, taps * inputs}), reshape(matrices, {outputs, taps * inputs}));
  } else if (inputs == 1 && outputs == groups) {
    result = sum(reshape(windows, {batch, count, taps, groups}) * transpose(reshape(matrices, {groups, taps})), {2});
  } else {
    const Expr grouped = transpose(reshape(windows, {batch * count, taps, groups, inputs}), {0, 2, 1, 3});
    result = linear(reshape(grouped, {batch * count, groups, taps * inputs}),
                    reshape(matrices, {groups, outputs / groups, taps * inputs}));
  }
  return channels_first(reshape(result, shape));
}

// Outputs that are a stride apart use the same taps. So each of these phases is an ordinary convolution with a part of
// the kernel, and no product is spent on zeros between the inputs.
Expr transposed_convolution(const Expr& x, const Expr& weight, const WindowSides& sides, std::int64_t groups) {
  const Sizes kernel = kernel_of(weight);
  check_windows(x, kernel, sides);
  if (groups < 1 || weight.shape(0).value() % groups != 0)
    fail("a transposed convolution in ", groups, " groups cannot have the weights ", weight);
  const Expr by_group = with_axis_split(weight, 0, groups, weight.shape(0) / groups);
  Expr phased = with_axes_joined(move_axis(by_group, 2, 1), 0);
  WindowSides plain;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    const WindowSide& side = sides[i];
    const int axis = static_cast<int>(i) + 2;
    if (side.stride == 1) {
      const std::int64_t span = (kernel[i] - 1) * side.dilation;
      plain.push_back({1, side.dilation, span - side.before, span - side.after});
    } else {
      phased = dilated(phased, axis, side.dilation);
      const Dim taps = (phased.shape(axis) + (side.stride - 1)) / side.stride;
      phased = with_axis_split(pad(phased, axis, 0, taps * side.stride - phased.shape(axis)), axis, taps, side.stride);
      phased = with_axes_joined(move_axis(phased, axis + 1, 1), 0);
      plain.push_back({1, 1, taps - 1, taps - 1});
    }
    phased = flip(phased, axis);
  }
  Expr y = convolution(x, phased, plain, groups);
  for (std::size_t i = sides.size(); i-- > 0;) {
    const WindowSide& side = sides[i];
    const int axis = static_cast<int>(i) + 2;
    if (side.stride == 1) continue;
    y = with_axes_joined(move_axis(with_axis_split(y, 1, y.shape(1) / side.stride, side.stride), 2, axis + 1), axis);
    const std::int64_t excess = side.stride - 1 - (kernel[i] - 1) * side.dilation % side.stride;
    const Dim after = side.after + excess;
    // A padding that is known only at run time is taken for a cut.
    y = padded_or_cut(y, axis, side.before.is_constant() ? 0 - side.before : 0, after.is_constant() ? 0 - after : 0, 0);
    y = slice(y, axis, side.before.is_constant() ? 0 : side.before, y.shape(axis) - (after.is_constant() ? 0 : after));
  }
  return y;
}

Expr largest_of_windows(const Expr& windows) {
  using Values = std::vector<Expr>;
  // Of the largest, the first has the highest rank. Unlike argmax, all this fuses.
  const auto gradient = [](const Values& inputs, const Values& outputs, const Values& gradients) {
    const Expr& x = inputs[0];
    const Expr ranks = expand_dims(flip(x.graph().iota(x.dtype(), x.shape(-2)), 0), 1);
    const Expr candidates = select(x < expand_dims(outputs[0], -2), -1, ranks);
    return Values{select(candidates == max(candidates, {-2}, true), expand_dims(gradients[0], -2), 0)};
  };
  const auto largest = [](const Values& inputs) { return Values{max(inputs[0], {-2})}; };
  return is_floating(windows.dtype()) ? custom_gradient({windows}, largest, gradient)[0] : largest({windows})[0];
}

Expr max_pool(const Expr& x, const Sizes& kernel, const WindowSides& sides) {
  return channels_first(
      largest_of_windows(sliding_windows(x, kernel, sides, -std::numeric_limits<double>::infinity())));
}

Expr sum_pool(const Expr& x, const Sizes& kernel, const WindowSides& sides) {
  return channels_first(sum(sliding_windows(x, kernel, sides), {-2}));
}

}  // namespace gyre
