// Ops that make values, read shapes, or give the same elements another shape.
#include <algorithm>
#include <cmath>

#include "core/graph/dim_terms.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

Expr constant_op(Call& c) {
  using enum Attribute::Kind;
  if (const Attribute* given = c.find("value", tensor)) {
    c.give(0, Value::of(*given->tensor, c.node.outputs.empty() ? "" : c.node.outputs[0]));
    return {};
  }
  if (const Attribute* given = c.find("value_float", real)) return c.graph.constant(given->reals[0]);
  if (const Attribute* given = c.find("value_floats", reals)) return c.graph.constant(Tensor::of(given->reals));
  if (const Attribute* given = c.find("value_int", integer)) return c.graph.constant(given->integers[0]);
  if (const Attribute* given = c.find("value_ints", integers)) return c.graph.constant(Tensor::of(given->integers));
  return {};
}

Expr identity_op(Call& c) {
  c.give(0, c.value(0));
  return {};
}

Expr constant_of_shape(Call& c) {
  const Attribute* given = c.find("value", Attribute::Kind::tensor);
  const Expr value =
      given == nullptr ? c.graph.constant(0.0F) : c.translator.tensor_of(Value::of(*given->tensor, "value"));
  return broadcast_to(c.known.folded(reshape(value, {})), c.dims(0));
}

Expr shape_op(Call& c) {
  const std::int64_t rank = c[0].rank();
  const auto bound = [&](const char* name, std::int64_t fallback) {
    const std::int64_t given = c.integer(name, fallback);
    return static_cast<int>(std::clamp<std::int64_t>(given < 0 ? given + rank : given, 0, rank));
  };
  const int start = bound("start", 0);
  return vector_of(c.graph, part_of_shape(c[0], start, std::max(start, bound("end", rank))));
}

Expr reshape_op(Call& c) {
  const Expr x = c[0];
  const bool zero_copies = !c.flag("allowzero");
  Shape shape = c.dims(1);
  // Those that are -1, or that may turn out to be.
  std::vector<std::size_t> open;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (zero_copies && shape[axis] == 0) shape[axis] = x.shape(static_cast<int>(axis));
    if (shape[axis].is_constant() && shape[axis].value() < -1) fail("it has the bad shape ", shape);
    if (!c.known.at_least(shape[axis], 0)) open.push_back(axis);
  }
  if (open.empty()) return reshape(x, shape);
  if (std::ranges::count(shape, Dim(-1)) > 1) fail("its shape ", shape, " has more than one -1");
  Shape stated = shape;
  for (const std::size_t axis : open) {
    if (zero_copies && axis < x.shape().size() && !shape[axis].is_constant()) {
      const Dim is_zero = c.known.is_negative(c.known.larger(shape[axis], 0 - shape[axis]) - 1);
      shape[axis] = c.known.larger(shape[axis] + is_zero * x.shape()[axis], -1);
    }
    stated[axis] = c.known.larger(shape[axis], 0 - shape[axis]);
  }
  if (element_count(stated) == 0 && open.size() == 1 && shape[open[0]] == -1) fail("its shape leaves -1 undecided");
  const Dim rest = element_count(stated) == 0 ? 0 : element_count(x.shape()) / element_count(stated);
  const bool has_rest = std::ranges::count(shape, Dim(-1)) > 0;
  for (const std::size_t axis : open) {
    if (shape[axis] == -1) {
      shape[axis] = rest;
    } else if (!has_rest) {
      shape[axis] = c.known.larger(shape[axis], c.known.is_negative(shape[axis]) * rest);
    }
  }
  return reshape(x, shape);
}

Expr flatten_op(Call& c) {
  const Expr x = c[0];
  const int axis = c.integer("axis", 1) == x.rank() ? x.rank() : c.axis(1, x.rank());
  return reshape(x, {element_count(part_of_shape(x, 0, axis)), element_count(part_of_shape(x, axis, x.rank()))});
}

Expr squeeze_op(Call& c) {
  const Expr x = c[0];
  const std::vector<int> axes = c.axes(1, x.rank());
  Shape kept;
  Shape expected = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() && !x.shape(axis).is_constant() && !c.known.at_least(x.shape(axis), 2))
      fail<Unsupported>("it drops whichever axes of ", x, " turn out to be 1; fix the inputs' sizes with --shape");
    if (axes.empty() ? x.shape(axis) == 1 : std::ranges::count(axes, axis) > 0) {
      expected[axis] = 1;
    } else {
      kept.push_back(x.shape(axis));
    }
  }
  return reshape(require_shape(x, expected, "Squeeze: its input"), kept);
}

Expr unsqueeze_op(Call& c) {
  const Sizes given = c.has(1) ? c.constant_integers(1) : c.required("axes", Attribute::Kind::integers).integers;
  if (std::ssize(given) > max_rank) fail<Unsupported>("a value has at most ", max_rank, " axes");
  std::vector<int> axes = axes_in(given, c[0].rank() + static_cast<int>(given.size()));
  std::ranges::sort(axes);
  Shape shape = c[0].shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(c[0], shape);
}

Expr transpose_op(Call& c) {
  const int rank = c[0].rank();
  Sizes reversed;
  for (int axis = rank; axis-- > 0;) reversed.push_back(axis);
  return transpose(c[0], axes_in(c.integers("perm", reversed), rank));
}

Expr tile_op(Call& c) {
  Expr x = c[0];
  const Shape repeats = c.dims(1);
  if (std::ssize(repeats) != x.rank()) fail("it has ", repeats.size(), " repeats for ", x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    Shape apart = shape;
    apart.insert(apart.begin() + axis, repeats[axis]);
    shape[axis] = shape[axis] * repeats[axis];
    x = x.shape(axis) == 1 ? broadcast_to(x, shape) : reshape(broadcast_to(expand_dims(x, axis), apart), shape);
  }
  return x;
}

Expr range_op(Call& c) {
  const Expr start = c.scalar(0);
  const Expr delta = c.scalar(2);
  const DType dtype = start.dtype();
  c.require("stash_type", 1);
  const Expr span = c.scalar(1) - start;
  const Expr rounded_up = is_floating(dtype) ? cast(-floor(-span / delta), int64) : -(-span / delta);
  const Dim count = c.known.larger(c.known.dims(rounded_up)[0], 0);
  if (is_floating(dtype) || c.dim(0) != 0 || c.dim(2) != 1) return start + c.graph.iota(dtype, count) * delta;
  return c.graph.iota(dtype, count);
}

/// Each element's column less its row, for the last two axes of `x`.
Expr diagonal_of(Call& c, const Expr& x) {
  return c.graph.iota(int64, x.shape(-1)) - expand_dims(c.graph.iota(int64, x.shape(-2)), 1);
}

Expr eye_like(Call& c) {
  const Attribute* type = c.find("dtype", Attribute::Kind::integer);
  const std::optional<DType> dtype = type == nullptr ? c[0].dtype() : dtype_for(type->integers[0]);
  if (!dtype) fail<Unsupported>("it gives ", type_title(type->integers[0]), ", which Gyre lacks");
  return cast(diagonal_of(c, c[0]) == c.graph.constant(c.integer("k", 0)), *dtype);
}

Expr triangle_op(Call& c) {
  const Expr beyond = c.has(1) ? diagonal_of(c, c[0]) - c.scalar(1) : diagonal_of(c, c[0]);
  return select(c.flag("upper", true) ? beyond >= 0 : beyond <= 0, c[0], 0);
}

Expr block_op(Call& c, bool to_space) {
  const Expr x = c[0];
  const Dim block = c.required("blocksize", Attribute::Kind::integer).integers[0];
  const bool depth_last = c.choice("mode", {"DCR", "CRD"}) == "DCR";
  if (x.rank() != 4) fail("it needs four axes, but got ", x);
  const Dim depth = to_space ? x.shape(1) / block / block : x.shape(1);
  const Dim height = to_space ? x.shape(2) : x.shape(2) / block;
  const Dim width = to_space ? x.shape(3) : x.shape(3) / block;
  if (!to_space) {
    const Expr apart = reshape(x, {x.shape(0), depth, height, block, width, block});
    const Expr moved = depth_last ? transpose(apart, {0, 3, 5, 1, 2, 4}) : transpose(apart, {0, 1, 3, 5, 2, 4});
    return reshape(moved, {x.shape(0), depth * block * block, height, width});
  }
  const Expr moved = depth_last
                         ? transpose(reshape(x, {x.shape(0), block, block, depth, height, width}), {0, 3, 4, 1, 5, 2})
                         : transpose(reshape(x, {x.shape(0), depth, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  return reshape(moved, {x.shape(0), depth, height * block, width * block});
}

}  // namespace

Operators shape_operators() {
  return {{"Constant", constant_op},
          {"ConstantOfShape", constant_of_shape},
          {"DepthToSpace", [](Call& c) { return block_op(c, true); }},
          {"Expand", [](Call& c) { return broadcast_to(c[0], common_shape(c[0].shape(), c.dims(1))); }},
          {"EyeLike", eye_like},
          {"Flatten", flatten_op},
          {"Identity", identity_op},
          {"Range", range_op},
          {"Reshape", reshape_op},
          {"Shape", shape_op},
          {"Size", [](Call& c) { return c.graph.value_of(element_count(c[0].shape())); }},
          {"SpaceToDepth", [](Call& c) { return block_op(c, false); }},
          {"Squeeze", squeeze_op},
          {"Tile", tile_op},
          {"Transpose", transpose_op},
          {"Trilu", triangle_op},
          {"Unsqueeze", unsqueeze_op}};
}

}  // namespace gyre::onnx_import
