// Resize, to the nearest element or between the nearest two, one axis at a time.
#include <cmath>

#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

/// Where each element of a resized axis lies in the old one. In float32, as in ONNX Runtime, since ties depend on it.
Expr source_coordinates(Call& c, const std::string& mode, const Dim& from, const Dim& to, const Expr& scale) {
  const Expr position = c.graph.iota(float32, to);
  const Expr before = cast(c.graph.value_of(from), float32);
  const Expr after = cast(c.graph.value_of(to), float32);
  if (mode == "asymmetric") return position / scale;
  if (mode == "align_corners") return position * (before - 1) / maximum(after - 1, 1);
  if (mode == "tf_half_pixel_for_nn") return (position + 0.5) / scale;
  Expr centred = (position + 0.5) / scale - 0.5;
  if (mode == "pytorch_half_pixel") return select(after > 1, centred, 0);
  if (mode == "half_pixel_symmetric") return centred + before / 2 * (1 - after / (scale * before));
  return centred;
}

Expr nearest_position(const std::string& mode, const Expr& at) {
  if (mode == "floor") return floor(at);
  if (mode == "ceil") return -floor(-at);
  return mode == "round_prefer_ceil" ? floor(at + 0.5) : -floor(0.5 - at);
}

Expr resize_op(Call& c) {
  Expr x = c[0];
  const bool is_linear = c.choice("mode", {"nearest", "linear"}) == "linear";
  const std::string rounding = c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  const std::string transformation =
      c.choice("coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                                  "align_corners", "asymmetric", "tf_half_pixel_for_nn"});
  c.choice("keep_aspect_ratio_policy", {"stretch"});
  c.require("antialias", 0);
  // These concern only the cubic mode, and cropping.
  c.real("cubic_coeff_a", 0);
  c.flag("exclude_outside");
  c.real("extrapolation_value", 0);
  if (c.has(1)) c.value(1);

  std::vector<int> axes = axes_in(c.integers("axes"), x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  const std::vector<float> scales = c.has(2) ? c.constant(2).to_vector<float>() : std::vector<float>();
  const Shape sizes = c.has(3) ? c.dims(3) : Shape();
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
    fail("it needs either a scale or a size for each of ", axes.size(), " axes");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim from = x.shape(axes[i]);
    if (scales.empty() ? sizes[i] == from : scales[i] == 1) continue;
    if (!scales.empty() && (std::isnan(scales[i]) || scales[i] <= 0 || scales[i] >= 0x1p24F))
      fail("it has the bad scale ", double{scales[i]});
    const Expr before = cast(c.graph.value_of(from), float32);
    const Expr scale =
        scales.empty() ? cast(c.graph.value_of(sizes[i]), float32) / before : c.graph.constant(scales[i]);
    const Dim to = scales.empty()                       ? sizes[i]
                   : scales[i] == std::floor(scales[i]) ? from * static_cast<std::int64_t>(scales[i])
                                                        : c.known.dims(cast(before * scale, int64))[0];
    const Expr at = minimum(maximum(source_coordinates(c, transformation, from, to, scale), 0), before - 1);
    const auto elements_at = [&](const Expr& whole) { return gather(x, cast(whole, int64), axes[i]); };
    if (is_linear) {
      const Expr share = along(cast(at - floor(at), x.dtype()), axes[i], x.rank());
      if (!is_floating(x.dtype())) fail<Unsupported>("Gyre interpolates only floating-point numbers");
      x = (1 - share) * elements_at(floor(at)) + share * elements_at(-floor(-at));
    } else {
      x = elements_at(nearest_position(rounding, at));
    }
  }
  return x;
}

}  // namespace

Operators resampling_operators() { return {{"Resize", resize_op}}; }

}  // namespace gyre::onnx_import
