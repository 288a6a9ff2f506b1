// Ops whose result is their operand's memory.
#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/ops/checks.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

Type operand_type(const Node& node) { return type_of(node.operands[0]); }
void pass_on(const Evaluation& e) { e.result = e.operand(0); }
void pass_back(Backward& b) { b.add(0, b.gradient()); }
RowAxis same_row_axis(const Node& /*node*/, std::span<const RowAxis> operands) { return operands[0]; }

Type reshape_type(const Node& node) {
  const Dim difference = element_count(node.operands[0].shape()) - element_count(node.attributes.dims);
  if (difference.is_constant() && difference != 0) {
    reject(node, message("the shape ", node.attributes.dims, " has another number of elements"));
  }
  return {node.operands[0].dtype(), node.attributes.dims};
}

void evaluate_reshape(const Evaluation& e) { TensorStorage::view(e.result, e.operand(0), e.dims); }
void differentiate_reshape(Backward& b) { b.add(0, reshape(b.gradient(), b.operand(0).shape())); }

RowAxis reshape_row_axis(const Node& node, std::span<const RowAxis> operands) {
  const Shape& from = node.operands[0].shape();
  const Shape& to = node.attributes.dims;
  if (element_count(from) != element_count(to)) return rows_mixed;
  const Dim leading = element_count({from.begin(), from.begin() + operands[0]});
  Dim passed = 1;
  for (std::size_t axis = 0; axis < to.size(); passed = passed * to[axis++]) {
    if (passed == leading && to[axis] == from[static_cast<std::size_t>(operands[0])]) return static_cast<RowAxis>(axis);
  }
  return rows_mixed;
}

Type check_shape_type(const Node& node) {
  const auto may_be_equal = [](const Dim& a, const Dim& b) { return a == b || !a.is_constant() || !b.is_constant(); };
  if (!std::ranges::equal(node.operands[0].shape(), node.attributes.dims, may_be_equal)) {
    fail(node.attributes.text, " has the shape ", node.operands[0].shape(), ", but must have ", node.attributes.dims);
  }
  return {node.operands[0].dtype(), node.attributes.dims};
}

void evaluate_check_shape(const Evaluation& e) {
  check_sizes(e.node, e.operand(0).shape(), e.dims);
  pass_on(e);
}

void differentiate_check_shape(Backward& b) {
  b.add(0, require_shape(b.gradient(), b.operand(0).shape(), b.node().attributes.text));
}

Type check_index_type(const Node& node) {
  expect_attributes(node, 0, 1);
  if (!is_integer(node.operands[0].dtype()))
    fail(node.attributes.text, " must be an integer, but is ", node.operands[0]);
  return operand_type(node);
}

void evaluate_check_index(const Evaluation& e) {
  for (std::int64_t i = 0; i < e.operand(0).size(); ++i) {
    check_in_range(e.node.attributes.text, integer_at(e.operand(0), i), e.dims[0]);
  }
  pass_on(e);
}

constexpr Op::Traits plain_view{.view = true, .cheap = true};
constexpr Op::Traits checked_view{.view = true, .cheap = true, .may_fail = true};

}  // namespace

void check_sizes(const Node& node, const Sizes& shape, std::span<const std::int64_t> expected) {
  if (!std::ranges::equal(shape, expected))
    fail(node.attributes.text, " has the shape ", shape, ", but must have ", Sizes(expected.begin(), expected.end()));
}

const Op op::identity{"identity", 1, operand_type, pass_on, pass_back, plain_view, same_row_axis};
const Op op::stop_gradient{"stop_gradient", 1, operand_type, pass_on, nullptr, plain_view, same_row_axis};
const Op op::reshape{"reshape", 1, reshape_type, evaluate_reshape, differentiate_reshape, plain_view, reshape_row_axis};
const Op op::check_shape{
    "check_shape", 1, check_shape_type, evaluate_check_shape, differentiate_check_shape, checked_view, same_row_axis};
// It has no row rule: a finished row's zeros could fail the check, so a loop that has one keeps its rows together.
const Op op::check_index{"check_index", 1, check_index_type, evaluate_check_index, nullptr, checked_view};

std::vector<const Op*> view_ops() {
  return {&op::identity, &op::stop_gradient, &op::reshape, &op::check_shape, &op::check_index};
}

Expr identity(const Expr& x) { return apply(op::identity, {x}); }

Expr stop_gradient(const Expr& x) { return apply(op::stop_gradient, {x}); }

Expr reshape(const Expr& x, const Shape& shape) {
  Shape sizes = shape;
  if (const auto rest = std::ranges::find(sizes, Dim(-1)); rest != sizes.end()) {
    *rest = 1;
    if (std::ranges::count(sizes, Dim(-1)) > 0 || element_count(sizes) == 0) {
      fail("reshape: the shape ", shape, " does not decide the size that -1 stands for");
    }
    *rest = element_count(x.shape()) / element_count(sizes);
  }
  return sizes == x.shape() ? x : apply(op::reshape, {x}, {.dims = std::move(sizes)});
}

Expr expand_dims(const Expr& x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + resolve_axis(axis, x.rank() + 1, "expand_dims"), 1);
  return reshape(x, shape);
}

Expr squeeze(const Expr& x, int axis) {
  if (x.shape(axis) != 1) fail("squeeze: axis ", axis, " of ", x, " does not have the size 1");
  Shape shape = x.shape();
  shape.erase(shape.begin() + resolve_axis(axis, x.rank(), "squeeze"));
  return reshape(x, shape);
}

Expr require_shape(const Expr& x, const Shape& shape, const std::string& what) {
  return x.shape() == shape ? x : apply(op::check_shape, {x}, {.dims = shape, .text = what});
}

Expr check_index(const Expr& indices, const Dim& count, const std::string& what) {
  return apply(op::check_index, {indices}, {.dims = {count}, .text = what});
}

}  // namespace gyre
