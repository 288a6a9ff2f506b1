// Convolutions and pools.
#include <algorithm>
#include <cmath>

#include "core/graph/dim_terms.hpp"
#include "core/ops/convolution.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

constexpr std::int64_t max_window_number = 1 << 20;

/// An attribute with `count` numbers, none below `least`, which is also their default.
Sizes numbers_per_side(Call& c, const char* name, std::size_t count, std::int64_t least) {
  Sizes numbers = c.integers(name, Sizes(count, least));
  const auto is_bad = [&](std::int64_t number) { return number < least || number > max_window_number; };
  if (numbers.size() != count || std::ranges::any_of(numbers, is_bad))
    fail("its ", name, " must be ", count, " numbers from ", least, " to ", max_window_number, ", not ", numbers);
  return numbers;
}

/// The attributes that all these ops share.
struct Windows {
  Windows(Call& c, const Expr& x, const std::optional<Shape>& weight) {
    if (x.rank() < 3) fail("it needs [batch, channels, sides...], but got ", x);
    const std::size_t count = x.shape().size() - 2;
    lengths = part_of_shape(x, 2, x.rank());
    if (weight) {
      const std::optional<Sizes> sizes = constant_sizes(*weight);
      if (!sizes || weight->size() != count + 2) fail("its weights ", *weight, " do not suit ", x);
      kernel.assign(sizes->begin() + 2, sizes->end());
      if (c.integers("kernel_shape", kernel) != kernel) fail("its kernel_shape is not that of its weights ", *weight);
    } else {
      c.required("kernel_shape", Attribute::Kind::integers);
      kernel = numbers_per_side(c, "kernel_shape", count, 1);
    }
    double elements = 1;
    for (const std::int64_t size : kernel) elements *= static_cast<double>(size);
    if (elements < 1 || elements > max_window_number)
      fail("its kernel ", kernel, " is empty or past the limit of 2^20");
    const Sizes strides = numbers_per_side(c, "strides", count, 1);
    const Sizes dilations = numbers_per_side(c, "dilations", count, 1);
    const Sizes pads = numbers_per_side(c, "pads", 2 * count, 0);
    auto_pad = c.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
    if (auto_pad != "NOTSET" && !auto_pad.empty() && pads != Sizes(2 * count)) fail("it has both auto_pad and pads");
    for (std::size_t i = 0; i < count; ++i) sides.push_back({strides[i], dilations[i], pads[i], pads[i + count]});
  }

  bool keeps_size() const { return auto_pad.starts_with("SAME"); }
  std::int64_t reach(std::size_t side) const { return (kernel[side] - 1) * sides[side].dilation + 1; }

  /// Shares `total` out between the ends of a side.
  void pad_both_ends(std::size_t side, const Dim& total) {
    sides[side].before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    sides[side].after = total - sides[side].before;
  }

  /// For all but a transposed convolution.
  void apply_auto_pad(KnownValues& known) {
    for (std::size_t i = 0; keeps_size() && i < sides.size(); ++i) {
      const std::int64_t stride = sides[i].stride;
      pad_both_ends(i, known.larger((lengths[i] - 1) / stride * stride + reach(i) - lengths[i], 0));
    }
  }

  Shape lengths;
  Sizes kernel;
  WindowSides sides;
  std::string auto_pad;
};

Expr with_bias(Call& c, const Expr& y) {
  return c.has(2) ? y + along(require_shape(c.weight(2), {y.shape(1)}, "its bias"), 1, y.rank()) : y;
}

std::int64_t groups_of(Call& c) {
  const std::int64_t groups = c.integer("group", 1);
  if (groups < 1 || groups > max_window_number) fail("it has the bad group ", groups);
  return groups;
}

/// The input with the constant number of channels that the weights are for.
Expr with_channels(const Expr& x, const Dim& channels) {
  Shape shape = x.shape();
  shape[1] = channels;
  return require_shape(x, shape, "a convolution's input");
}

Expr transposed_convolution_op(Call& c) {
  const Expr weight = c.weight(1);
  Windows windows(c, c[0], weight.shape());
  const std::size_t count = windows.sides.size();
  const Sizes added = numbers_per_side(c, "output_padding", count, 0);
  Sizes wanted = c.integers("output_shape");
  if (wanted.size() == count + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != count) fail("its output_shape ", wanted, " does not suit ", c[0]);
  for (std::size_t i = 0; i < count; ++i) {
    WindowSide& side = windows.sides[i];
    const Dim whole = (windows.lengths[i] - 1) * side.stride + windows.reach(i);
    if (wanted.empty() && !windows.keeps_size()) {
      side.after = side.after - added[i];
      continue;
    }
    const Dim length = wanted.empty() ? windows.lengths[i] * side.stride : wanted[i];
    windows.pad_both_ends(i, c.known.larger(whole + added[i] - length, 0));
    side.after = whole - side.before - length;
  }
  return with_bias(c,
                   transposed_convolution(with_channels(c[0], weight.shape(0)), weight, windows.sides, groups_of(c)));
}

/// What `ceil_mode` adds after each side: room for a last window, unless that would start in the padding.
Shape room_for_last_windows(Call& c, const Windows& windows) {
  Shape room(windows.sides.size());
  for (std::size_t i = 0; c.flag("ceil_mode") && i < room.size(); ++i) {
    const WindowSide& side = windows.sides[i];
    const Dim slack = windows.lengths[i] + side.before + side.after - windows.reach(i);
    const Dim last =
        c.known.smaller((slack + side.stride - 1) / side.stride, (windows.lengths[i] + side.before - 1) / side.stride);
    room[i] = c.known.larger(last * side.stride - slack, 0);
  }
  return room;
}

Expr pool_op(Call& c, bool is_max) {
  const Expr x = c[0];
  Windows windows(c, x, std::nullopt);
  windows.apply_auto_pad(c.known);
  const Shape room = room_for_last_windows(c, windows);
  WindowSides sides = windows.sides;
  for (std::size_t i = 0; i < sides.size(); ++i) sides[i].after = sides[i].after + room[i];
  if (is_max) {
    c.flag("storage_order");  // It orders the indices, an output that is refused.
    return max_pool(x, windows.kernel, sides);
  }
  const Expr totals = sum_pool(x, windows.kernel, sides);
  Shape counted = joined({1, 1}, windows.lengths);
  for (std::size_t i = 0; c.flag("count_include_pad") && i < sides.size(); ++i) {
    counted[i + 2] = counted[i + 2] + windows.sides[i].before + windows.sides[i].after;
    sides[i].before = 0;
    sides[i].after = room[i];
  }
  if (std::ranges::all_of(sides, [](const WindowSide& side) { return side.before == 0 && side.after == 0; }))
    return totals / element_count({windows.kernel.begin(), windows.kernel.end()}).value();
  return totals / sum_pool(c.graph.full(x.dtype(), counted, 1), windows.kernel, sides);
}

}  // namespace

Expr convolved(Call& call, const Expr& x, const Expr& weight) {
  Windows windows(call, x, weight.shape());
  windows.apply_auto_pad(call.known);
  const std::int64_t groups = groups_of(call);
  return convolution(with_channels(x, weight.shape(1) * groups), weight, windows.sides, groups);
}

Operators window_operators() {
  return {{"AveragePool", [](Call& c) { return pool_op(c, false); }},
          {"Conv", [](Call& c) { return with_bias(c, convolved(c, c[0], c.weight(1))); }},
          {"ConvTranspose", transposed_convolution_op},
          {"GlobalAveragePool", [](Call& c) { return mean(c[0], axis_range(2, c[0].rank()), true); }},
          {"GlobalMaxPool", [](Call& c) { return max(c[0], axis_range(2, c[0].rank()), true); }},
          {"MaxPool", [](Call& c) { return pool_op(c, true); }}};
}

}  // namespace gyre::onnx_import
