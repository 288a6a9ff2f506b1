#include "core/ops/int8.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/ops/support.hpp"

namespace gyre {

bool is_int8(const Node& node) {
  return (node.op == &op::matmul || node.op == &op::batch_matmul || node.op == &op::gather) &&
         node.attributes.text == int8_mark;
}

Expr int8_product(const Expr& x, const Expr& weights) {
  const std::string text(int8_mark);
  return weights.rank() == 2 ? apply(op::matmul, {x, weights}, {.ints = {1}, .text = text})
                             : apply(op::batch_matmul, {x, weights}, {.ints = {0, 1}, .text = text});
}

float quantize_line(const float* values, std::int64_t count, std::int8_t* integers) {
  float range = min_int8_range;
  for (std::int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(values[i])) {
      std::fill_n(integers, count, 0);
      return std::numeric_limits<float>::quiet_NaN();
    }
    range = std::max(range, std::abs(values[i]));
  }
  const float factor = 127 / range;
  for (std::int64_t i = 0; i < count; ++i) integers[i] = static_cast<std::int8_t>(std::rint(values[i] * factor));
  return range / 127;
}

Int8Lines quantize_lines(const Tensor& tensor) {
  const std::int64_t width = tensor.shape().back();
  const float* values = tensor.values<float>().data();
  Int8Lines lines{std::vector<std::int8_t>(tensor.size()),
                  std::vector<float>(product_of(tensor.shape(), 0, tensor.shape().size() - 1))};
  for (std::int64_t i = 0; i < std::ssize(lines.scales); ++i)
    lines.scales[i] = quantize_line(values + i * width, width, lines.values.data() + i * width);
  return lines;
}

Tensor dequantize_lines(const Int8Lines& lines, const Sizes& shape) {
  Tensor tensor = Tensor::zeros(float32, shape);
  float* value = tensor.mutable_values<float>().data();
  const std::int8_t* integer = lines.values.data();
  for (const float scale : lines.scales) {
    for (std::int64_t i = 0; i < shape.back(); ++i) *value++ = static_cast<float>(*integer++) * scale;
  }
  return tensor;
}

bool is_rounded_to_int8(const Tensor& tensor) {
  if (tensor.dtype() != float32 || tensor.rank() == 0) return false;
  const Tensor rounded = dequantize_lines(quantize_lines(tensor), tensor.shape());
  return std::ranges::equal(rounded.values<float>(), tensor.values<float>());
}

Int8Formula quantize_lines(const Expr& x) {
  const Expr range = maximum(max(abs(x), {-1}, /*keep_axes=*/true), min_int8_range);
  return {x * (127 / range) + rounding_constant - rounding_constant, range / 127};
}

void check_int8_product(const Node& node) {
  const Sizes& transposed = node.attributes.ints;
  const Dim& depth = node.operands[0].shape(-1);
  expect(node, is_int8(node), "its text must be empty or int8");
  expect(
      node,
      node.operands[0].dtype() == float32 && transposed.back() != 0 && (transposed.size() == 1 || transposed[0] == 0),
      "in int8, both operands must be float32 and have the inner size last");
  expect(node, depth.is_constant() && depth.value() >= 1 && depth.value() <= max_int8_depth,
         message("in int8, the inner size must be a constant from 1 to ", max_int8_depth));
}

void evaluate_int8_product(const Evaluation& e) {
  if (e.result.size() == 0) return;
  const Int8Lines inputs = quantize_lines(e.operand(0));
  const Int8Lines weights = quantize_lines(e.operand(1));
  const std::int64_t depth = e.operand(0).shape().back();
  const std::int64_t columns = e.result.shape().back();
  const std::int64_t rows_per_matrix = std::ssize(inputs.scales) / (std::ssize(weights.scales) / columns);
  auto* result = elements<float>(e.result);
  for (std::int64_t row = 0; row < std::ssize(inputs.scales); ++row) {
    const std::int64_t first = row / rows_per_matrix * columns;
    for (std::int64_t column = first; column < first + columns; ++column) {
      std::int32_t sum = 0;
      for (std::int64_t k = 0; k < depth; ++k)
        sum += inputs.values[row * depth + k] * weights.values[column * depth + k];
      *result++ = static_cast<float>(sum) * weights.scales[column] * inputs.scales[row];
    }
  }
}

}  // namespace gyre
