#include "core/graph/dim_terms.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

struct Standardized {
  Expr value;
  Expr mean;
  Expr inverse_deviation;
};

/// Over the axes from `first` on.
Standardized standardized(Call& c, const Expr& x, int first) {
  const std::vector<int> axes = axis_range(first, x.rank());
  const Expr centre = mean(x, axes, true);
  const Expr centred = x - centre;
  const Expr factor = rsqrt(mean(centred * centred, axes, true) + c.real("epsilon", 1e-5));
  return {centred * factor, centre, factor};
}

Expr scaled_by_channel(Call& c, const Expr& x) {
  return x * along(c.weight(1), 1, x.rank()) + along(c.weight(2), 1, x.rank());
}

Expr batch_norm_op(Call& c) {
  if (c.flag("training_mode") || c.wants(1))
    fail<Unsupported>("it is in training mode; export the model for inference");
  c.real("momentum", 0);  // Only training mode uses it.
  const Expr x = c[0];
  const auto per_channel = [&](const Expr& vector) { return x.rank() == 1 ? vector : along(vector, 1, x.rank()); };
  // The statistics were measured, so no gradient may change them.
  const Expr gain = c.weight(1) * rsqrt(stop_gradient(c.weight(4)) + c.real("epsilon", 1e-5));
  return (x - per_channel(stop_gradient(c.weight(3)))) * per_channel(gain) + per_channel(c.weight(2));
}

Expr layer_norm_op(Call& c) {
  c.require("stash_type", 1);
  const Standardized result = standardized(c, c[0], c.axis(-1, c[0].rank()));
  c.give(1, cast(result.mean, float32));
  c.give(2, cast(result.inverse_deviation, float32));
  return c.has(2) ? result.value * c.weight(1) + c.weight(2) : result.value * c.weight(1);
}

Expr rms_norm_op(Call& c) {
  c.require("stash_type", 1);
  const Expr x = c[0];
  return x * rsqrt(mean(x * x, axis_range(c.axis(-1, x.rank()), x.rank()), true) + c.real("epsilon", 1e-5)) *
         c.weight(1);
}

Expr group_norm_op(Call& c) {
  c.require("stash_type", 1);
  const Expr x = c[0];
  const Dim groups = c.required("num_groups", Attribute::Kind::integer).integers[0];
  const Dim each = x.shape(1) / groups * element_count(part_of_shape(x, 2, x.rank()));
  const Expr grouped = standardized(c, reshape(x, {x.shape(0), groups, each}), 2).value;
  // Opset 18 has a scale for each group, and later ones for each channel.
  if (c.weight(1).shape() == Shape{groups}) return reshape(scaled_by_channel(c, grouped), x.shape());
  return scaled_by_channel(c, reshape(grouped, x.shape()));
}

Expr lp_norm_op(Call& c) {
  const Expr x = c[0];
  const std::vector<int> axes{c.axis(-1, x.rank())};
  const std::int64_t order = c.integer("p", 2);
  if (order != 1 && order != 2) fail("its p must be 1 or 2, not ", order);
  const Expr total = sum(order == 1 ? abs(x) : x * x, axes, true);
  const Expr nonzero = select(total == 0, 1, total);
  return x / (order == 1 ? nonzero : sqrt(nonzero));
}

}  // namespace

Operators norm_operators() {
  return {{"BatchNormalization", batch_norm_op},
          {"GroupNormalization", group_norm_op},
          {"InstanceNormalization", [](Call& c) { return scaled_by_channel(c, standardized(c, c[0], 2).value); }},
          {"LayerNormalization", layer_norm_op},
          {"LpNormalization", lp_norm_op},
          {"RMSNormalization", rms_norm_op}};
}

}  // namespace gyre::onnx_import
