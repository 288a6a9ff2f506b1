// Ops that move elements without changing them.
#include <algorithm>
#include <numeric>

#include "core/ops/checks.hpp"
#include "core/ops/support.hpp"
#include "core/ops/walk.hpp"

namespace gyre {
namespace {

Strides strides_of(const Tensor& x) { return broadcast_strides(x.shape(), x.shape().size()); }

std::byte* address(const Tensor& x, std::int64_t offset) {
  return TensorStorage::data(x) + offset * static_cast<std::int64_t>(size_of(x.dtype()));
}

/// Copies this evaluation's share of `shape` elements into the result, from `to_offset` on.
void copy_share(const Evaluation& e, std::span<const std::int64_t> shape, std::int64_t to_offset, const std::byte* from,
                const Strides& from_strides) {
  const Strides to_strides = strides_of(e.result);
  const auto element = static_cast<std::int64_t>(size_of(e.result.dtype()));
  Strides own{1};
  std::ranges::copy(shape, own.begin());
  // The outermost axis that is long enough keeps each share's memory together.
  std::size_t axis = 0;
  while (axis + 1 < shape.size() && own[axis] < 4 * std::int64_t{e.parts}) ++axis;
  const auto [begin, end] = e.share_of(own[axis]);
  own[axis] = end - begin;
  if (begin == end || std::ranges::count(shape, 0) > 0) return;
  copy_strided({own.data(), shape.size()}, size_of(e.result.dtype()),
               address(e.result, to_offset + begin * to_strides[axis]), to_strides,
               from + begin * from_strides[axis] * element, from_strides);
}

void read_strided(const Evaluation& e, std::int64_t offset, const Strides& strides) {
  if (e.result.size() > 0) copy_share(e, e.result.shape(), 0, address(e.operand(0), offset), strides);
}

void write_part(const Evaluation& e, const Tensor& part, std::size_t axis, std::int64_t begin) {
  copy_share(e, part.shape(), begin * strides_of(e.result)[axis], address(part, 0), strides_of(part));
}

void write_zeros(const Evaluation& e, std::size_t axis, std::int64_t begin, std::int64_t end) {
  static constexpr std::array<std::byte, 8> zero{};
  Strides shape{};
  std::ranges::copy(e.result.shape(), shape.begin());
  shape[axis] = end - begin;
  copy_share(e, {shape.data(), e.result.shape().size()}, begin * strides_of(e.result)[axis], zero.data(), {});
}

int axis_of(const Node& node) { return static_cast<int>(node.attributes.ints[0]); }

Type broadcast_type(const Node& node) {
  const Shape& from = node.operands[0].shape();
  const Shape& to = node.attributes.dims;
  const auto stretches = [](const Dim& a, const Dim& b) { return a == 1 || a == b; };
  if (from.size() > to.size() || !std::equal(from.rbegin(), from.rend(), to.rbegin(), stretches)) {
    reject(node, message("counting from the last axis, each size must be 1 or that of ", to));
  }
  return {node.operands[0].dtype(), to};
}

void evaluate_broadcast(const Evaluation& e) {
  read_strided(e, 0, broadcast_strides(e.operand(0).shape(), e.dims.size()));
}
void differentiate_broadcast(Backward& b) { b.add(0, b.gradient()); }

Type transpose_type(const Node& node) {
  std::vector<std::int64_t> axes(node.operands[0].shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  expect(node, std::ranges::is_permutation(axes, node.attributes.ints), "the order must name each axis once");
  Type type{node.operands[0].dtype(), {}};
  for (const std::int64_t axis : node.attributes.ints)
    type.shape.push_back(node.operands[0].shape(static_cast<int>(axis)));
  return type;
}

void evaluate_transpose(const Evaluation& e) {
  const Strides own = strides_of(e.operand(0));
  Strides strides{};
  for (std::size_t axis = 0; axis < e.result.shape().size(); ++axis)
    strides[axis] = own[static_cast<std::size_t>(e.integer(axis))];
  read_strided(e, 0, strides);
}

int position_after_transpose(const Node& node, int axis) {
  return static_cast<int>(std::ranges::find(node.attributes.ints, axis) - node.attributes.ints.begin());
}

void differentiate_transpose(Backward& b) {
  std::vector<int> inverse;
  inverse.reserve(b.result().shape().size());
  for (int axis = 0; axis < b.result().rank(); ++axis) inverse.push_back(position_after_transpose(b.node(), axis));
  b.add(0, transpose(b.gradient(), inverse));
}

RowAxis transpose_row_axis(const Node& node, std::span<const RowAxis> operands) {
  return position_after_transpose(node, operands[0]);
}

Type flip_type(const Node& node) {
  expect_attributes(node, 1, 0);
  axis_attribute(node);
  return type_of(node.operands[0]);
}

void evaluate_flip(const Evaluation& e) {
  const auto axis = static_cast<std::size_t>(e.integer(0));
  Strides strides = strides_of(e.operand(0));
  const std::int64_t last = (e.result.shape()[axis] - 1) * strides[axis];
  strides[axis] = -strides[axis];
  read_strided(e, last, strides);
}

void differentiate_flip(Backward& b) { b.add(0, flip(b.gradient(), axis_of(b.node()))); }

/// Of slice and pad, which are each other's derivative.
Type part_or_whole_type(const Node& node) {
  expect_attributes(node, 1, 2);
  Type type = type_of(node.operands[0]);
  Dim& size = type.shape[axis_attribute(node)];
  const Shape& dims = node.attributes.dims;
  if (node.sizes.empty() && size.is_constant()) {
    const bool is_slice = node.op == &op::slice;
    check_part(node, dims[0].value(), (is_slice ? dims[1] : size).value(), (is_slice ? size : dims[1]).value());
  }
  size = dims[1];
  return type;
}

void evaluate_slice(const Evaluation& e) {
  const auto axis = static_cast<std::size_t>(e.integer(0));
  check_part(e.node, e.dims[0], e.dims[1], e.operand(0).shape()[axis]);
  const Strides strides = strides_of(e.operand(0));
  read_strided(e, e.dims[0] * strides[axis], strides);
}

void evaluate_pad(const Evaluation& e) {
  const auto axis = static_cast<std::size_t>(e.integer(0));
  check_part(e.node, e.dims[0], e.operand(0).shape()[axis], e.dims[1]);
  write_zeros(e, axis, 0, e.dims[0]);
  write_part(e, e.operand(0), axis, e.dims[0]);
  write_zeros(e, axis, e.dims[0] + e.operand(0).shape()[axis], e.dims[1]);
}

void differentiate_part_or_whole(Backward& b) {
  Attributes attributes = b.node().attributes;
  attributes.dims[1] = b.operand(0).shape(axis_of(b.node()));
  b.add(0, apply(b.node().op == &op::slice ? op::pad : op::slice, {b.gradient()}, attributes));
}

Type concat_type(const Node& node) {
  expect_attributes(node, 1, 0);
  expect(node, !node.operands.empty(), "it needs at least one part");
  const std::size_t axis = axis_attribute(node);
  Type type = type_of(node.operands[0]);
  Dim total = 0;
  for (const Expr& part : node.operands) {
    expect(node, part.shape().size() == type.shape.size(), "the parts must have as many axes");
    type.shape[axis] = part.shape()[axis];
    expect(node, type == type_of(part), "the parts must have one type, and equal sizes on the other axes");
    total = total + part.shape()[axis];
  }
  type.shape[axis] = total;
  return type;
}

void evaluate_concat(const Evaluation& e) {
  const auto axis = static_cast<std::size_t>(e.integer(0));
  std::int64_t begin = 0;
  for (const Tensor* part : e.operands) {
    write_part(e, *part, axis, begin);
    begin += part->shape()[axis];
  }
}

void differentiate_concat(Backward& b) {
  const int axis = axis_of(b.node());
  Dim begin = 0;
  for (const Expr& part : b.node().operands) {
    b.add(part, apply(op::slice, {b.gradient()}, {.ints = {axis}, .dims = {begin, part.shape(axis)}}));
    begin = begin + part.shape(axis);
  }
}

constexpr Op::Traits cheap{.cheap = true, .divisible = true};

}  // namespace

void check_part(const Node& node, std::int64_t begin, std::int64_t size, std::int64_t whole) {
  if (begin < 0 || size < 0 || size > whole || begin > whole - size) {
    reject(node, message("the ", size, " elements from index ", begin, " are out of range for axis ", axis_of(node),
                         " of size ", whole));
  }
}

const Op op::broadcast{"broadcast",       1, broadcast_type, evaluate_broadcast, differentiate_broadcast, cheap,
                       broadcast_row_axis};
const Op op::transpose{"transpose",       1, transpose_type, evaluate_transpose, differentiate_transpose, cheap,
                       transpose_row_axis};
const Op op::flip{"flip", 1, flip_type, evaluate_flip, differentiate_flip, cheap, row_axis_unless_acted_on};
const Op op::slice{
    "slice", 1, part_or_whole_type, evaluate_slice, differentiate_part_or_whole, cheap, row_axis_unless_acted_on};
const Op op::pad{
    "pad", 1, part_or_whole_type, evaluate_pad, differentiate_part_or_whole, cheap, row_axis_unless_acted_on};
const Op op::concat{"concat", -1, concat_type, evaluate_concat, differentiate_concat, cheap, row_axis_unless_acted_on};

std::vector<const Op*> layout_ops() {
  return {&op::broadcast, &op::transpose, &op::flip, &op::slice, &op::pad, &op::concat};
}

Expr broadcast_to(const Expr& x, const Shape& shape) {
  Shape own = x.shape();
  for (std::size_t back = 1; back <= std::min(own.size(), shape.size()); ++back) {
    Dim& size = own[own.size() - back];
    const Dim& target = shape[shape.size() - back];
    if (size != 1 && !(size.is_constant() && target.is_constant())) size = target;
  }
  const Expr checked = require_shape(x, own, "broadcast_to: the operand");
  return own == shape ? checked : apply(op::broadcast, {checked}, {.dims = shape});
}

Expr transpose(const Expr& x, const std::vector<int>& order) {
  Attributes attributes;
  bool moves = std::ssize(order) != x.rank();
  for (const int axis : order) {
    attributes.ints.push_back(resolve_axis(axis, x.rank(), "transpose"));
    moves = moves || attributes.ints.back() + 1 != std::ssize(attributes.ints);
  }
  return moves ? apply(op::transpose, {x}, attributes) : x;
}

Expr transpose(const Expr& x) {
  if (x.rank() < 2) fail("transpose: it needs two axes, but got ", x);
  std::vector<int> order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  return transpose(x, order);
}

Expr flip(const Expr& x, int axis) { return apply(op::flip, {x}, {.ints = {resolve_axis(axis, x.rank(), "flip")}}); }

Expr slice(const Expr& x, int axis, const Dim& begin, const Dim& end) {
  axis = resolve_axis(axis, x.rank(), "slice");
  const auto position = [&](const Dim& at) { return at.is_constant() && at.value() < 0 ? x.shape(axis) + at : at; };
  const Dim size = position(end) - position(begin);
  if (position(begin) == 0 && size == x.shape(axis)) return x;
  return apply(op::slice, {x}, {.ints = {axis}, .dims = {position(begin), size}});
}

Expr pad(const Expr& x, int axis, const Dim& before, const Dim& after) {
  axis = resolve_axis(axis, x.rank(), "pad");
  if (before == 0 && after == 0) return x;
  return apply(op::pad, {x}, {.ints = {axis}, .dims = {before, before + x.shape(axis) + after}});
}

Expr concat(const std::vector<Expr>& parts, int axis) {
  if (parts.empty()) fail("concat: it needs at least one part");
  axis = resolve_axis(axis, parts[0].rank(), "concat");
  std::vector<Expr> checked = parts;
  for (Expr& part : checked) {
    if (part.rank() != parts[0].rank()) break;
    Shape shape = parts[0].shape();
    shape[static_cast<std::size_t>(axis)] = part.shape(axis);
    part = require_shape(part, shape, "concat: a part");
  }
  return parts.size() == 1 ? parts[0] : apply(op::concat, checked, {.ints = {axis}});
}

}  // namespace gyre
