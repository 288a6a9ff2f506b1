#include <algorithm>

#include "core/ops/int8.hpp"
#include "core/ops/plain_product.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

DType product_dtype(const Node& node) {
  const DType dtype = node.operands[0].dtype();
  expect(node, is_floating(dtype) && dtype == node.operands[1].dtype(),
         "the operands must have one floating-point type; cast them");
  return dtype;
}

bool same_leading_axes(const Expr& a, const Expr& b, int trailing) {
  return a.rank() == b.rank() && a.rank() >= trailing &&
         std::equal(a.shape().begin(), a.shape().end() - trailing, b.shape().begin());
}

void evaluate_products(const Evaluation& e, std::int64_t count, const ProductSizes& s) {
  with_floating_type(e.result.dtype(), [&]<class T>(T) {
    for (std::int64_t i = 0; i < count; ++i) {
      plain_product(s, elements<T>(e.operand(0)) + i * s.rows * s.depth,
                    elements<T>(e.operand(1)) + i * s.depth * s.columns,
                    elements<T>(e.result) + i * s.rows * s.columns);
    }
  });
}

std::int64_t leading_count(const Tensor& x, std::size_t trailing) {
  return product_of(x.shape(), 0, x.shape().size() - trailing);
}

Type matmul_type(const Node& node) {
  expect_attributes(node, 1, 0);
  const Expr& x = node.operands[0];
  const Expr& matrix = node.operands[1];
  expect(node, x.rank() >= 1 && matrix.rank() == 2, "it takes [..., k] and a matrix");
  const int inner = node.attributes.ints[0] != 0 ? 1 : 0;
  expect(node, x.shape(-1) == matrix.shape(inner), "the inner sizes must be equal");
  if (!node.attributes.text.empty()) check_int8_product(node);
  Shape shape = x.shape();
  shape.back() = matrix.shape(1 - inner);
  return {product_dtype(node), shape};
}

void evaluate_matmul(const Evaluation& e) {
  if (is_int8(e.node)) return evaluate_int8_product(e);
  const Tensor& x = e.operand(0);
  evaluate_products(e, 1, {leading_count(x, 1), x.shape().back(), e.result.shape().back(), false, e.integer(0) != 0});
}

void differentiate_matmul(Backward& b) {
  const bool transposed = b.node().attributes.ints[0] != 0;
  const Expr& g = b.gradient();
  b.add(0, apply(op::matmul, {g, b.operand(1)}, {.ints = {transposed ? 0 : 1}}));
  b.add(1, transposed ? apply(op::outer_sum, {g, b.operand(0)}) : apply(op::outer_sum, {b.operand(0), g}));
}

RowAxis matmul_row_axis(const Node& node, std::span<const RowAxis> operands) {
  return operands[1] == rows_shared && operands[0] < node.operands[0].rank() - 1 ? operands[0] : rows_mixed;
}

Type outer_sum_type(const Node& node) {
  expect(node, same_leading_axes(node.operands[0], node.operands[1], 1), "the leading axes must be equal");
  return {product_dtype(node), {node.operands[0].shape(-1), node.operands[1].shape(-1)}};
}

void evaluate_outer_sum(const Evaluation& e) {
  evaluate_products(e, 1, {e.result.shape()[0], leading_count(e.operand(0), 1), e.result.shape()[1], true, false});
}

void differentiate_outer_sum(Backward& b) {
  b.add(0, apply(op::matmul, {b.operand(1), b.gradient()}, {.ints = {1}}));
  b.add(1, apply(op::matmul, {b.operand(0), b.gradient()}, {.ints = {0}}));
}

/// The row axis of operands that have it at one place among their leading axes.
RowAxis leading_row_axis(const Node& node, std::span<const RowAxis> operands, int trailing) {
  const RowAxis axis = std::max(operands[0], operands[1]);
  const bool agree = operands[0] == operands[1] || std::min(operands[0], operands[1]) == rows_shared;
  return agree && axis < node.operands[0].rank() - trailing ? axis : rows_mixed;
}

RowAxis outer_sum_row_axis(const Node& node, std::span<const RowAxis> operands) {
  return leading_row_axis(node, operands, 1) >= 0 ? rows_summed : rows_mixed;
}

Type batch_matmul_type(const Node& node) {
  expect_attributes(node, 2, 0);
  const Expr& a = node.operands[0];
  const Expr& b = node.operands[1];
  expect(node, same_leading_axes(a, b, 2), "the leading axes must be equal");
  const bool transpose_a = node.attributes.ints[0] != 0;
  const bool transpose_b = node.attributes.ints[1] != 0;
  expect(node, a.shape(transpose_a ? -2 : -1) == b.shape(transpose_b ? -1 : -2), "the inner sizes must be equal");
  if (!node.attributes.text.empty()) check_int8_product(node);
  Shape shape(a.shape().begin(), a.shape().end() - 2);
  shape.push_back(a.shape(transpose_a ? -1 : -2));
  shape.push_back(b.shape(transpose_b ? -2 : -1));
  return {product_dtype(node), shape};
}

void evaluate_batch_matmul(const Evaluation& e) {
  if (is_int8(e.node)) return evaluate_int8_product(e);
  const std::size_t rank = e.result.shape().size();
  const bool transpose_a = e.integer(0) != 0;
  const std::int64_t depth = e.operand(0).shape()[transpose_a ? rank - 2 : rank - 1];
  evaluate_products(e, leading_count(e.result, 2),
                    {e.result.shape()[rank - 2], depth, e.result.shape()[rank - 1], transpose_a, e.integer(1) != 0});
}

void differentiate_batch_matmul(Backward& backward) {
  const auto product = [](const Expr& a, bool transpose_a, const Expr& b, bool transpose_b) {
    return apply(op::batch_matmul, {a, b}, {.ints = {transpose_a ? 1 : 0, transpose_b ? 1 : 0}});
  };
  const Expr& a = backward.operand(0);
  const Expr& b = backward.operand(1);
  const Expr& g = backward.gradient();
  const bool ta = backward.node().attributes.ints[0] != 0;
  const bool tb = backward.node().attributes.ints[1] != 0;
  backward.add(0, ta ? product(b, tb, g, true) : product(g, false, b, !tb));
  backward.add(1, tb ? product(g, true, a, ta) : product(a, !ta, g, false));
}

RowAxis batch_matmul_row_axis(const Node& node, std::span<const RowAxis> operands) {
  // With a shared matrix for each head, the rows are the lines of the left matrices, and its gradient sums over them.
  const int lines = node.operands[0].rank() - 2;
  const std::vector<std::int64_t>& transposed = node.attributes.ints;
  if (operands[0] == lines && operands[1] == rows_shared && transposed[0] == 0) return lines;
  if (operands[0] == lines && operands[1] == lines && transposed[0] != 0 && transposed[1] == 0) return rows_summed;
  return leading_row_axis(node, operands, 2);
}

/// `x` with `size` at `axis`. Constants that differ are left for the shape rule to report.
Expr with_size(const Expr& x, int axis, const Dim& size) {
  if (x.shape(axis).is_constant() && size.is_constant()) return x;
  Shape shape = x.shape();
  shape[static_cast<std::size_t>(resolve_axis(axis, x.rank(), "matmul"))] = size;
  return require_shape(x, shape, "matmul: an operand");
}

bool swaps_last_axes(const Expr& x) {
  if (!made_by(x, op::transpose)) return false;
  const std::vector<std::int64_t>& order = x.node()->attributes.ints;
  return std::is_sorted(order.begin(), order.end() - 1) && order.back() == x.rank() - 2;
}

Expr times_matrix(const Expr& x, const Expr& matrix, bool transposed) {
  const bool fits = x.rank() >= 1 && matrix.rank() == 2;
  return apply(op::matmul, {fits ? with_size(x, -1, matrix.shape(transposed ? 1 : 0)) : x, matrix},
               {.ints = {transposed ? 1 : 0}});
}

}  // namespace

const Op op::matmul{"matmul", 2, matmul_type, evaluate_matmul, differentiate_matmul, {}, matmul_row_axis};
const Op op::outer_sum{"outer_sum",       2, outer_sum_type, evaluate_outer_sum, differentiate_outer_sum, {},
                       outer_sum_row_axis};
const Op op::batch_matmul{
    "batch_matmul", 2, batch_matmul_type, evaluate_batch_matmul, differentiate_batch_matmul, {}, batch_matmul_row_axis};

std::vector<const Op*> product_ops() { return {&op::matmul, &op::outer_sum, &op::batch_matmul}; }

Expr matmul(const Expr& a, const Expr& b) {
  if (b.rank() == 1) return squeeze(times_matrix(a, expand_dims(b, 1), false), -1);
  if (b.rank() <= 2 || a.rank() != b.rank()) return times_matrix(a, b, false);
  // Without the transpose, the gradient has the layout of the value behind it, and joins that value's others.
  const bool transposed = swaps_last_axes(b);
  Expr right = with_size(transposed ? b.node()->operands[0] : b, transposed ? -1 : -2, a.shape(-1));
  for (int axis = 0; axis < a.rank() - 2; ++axis) right = with_size(right, axis, a.shape(axis));
  return apply(op::batch_matmul, {a, right}, {.ints = {0, transposed ? 1 : 0}});
}

Expr linear(const Expr& x, const Expr& weight) {
  if (weight.rank() != 3) return times_matrix(x, weight, true);
  if (x.rank() != 3)
    fail("linear: with the weights ", weight, " for each head, the input must be [batch, heads, in], not ", x);
  return transpose(matmul(transpose(x, {1, 0, 2}), transpose(weight)), {1, 0, 2});
}

}  // namespace gyre
