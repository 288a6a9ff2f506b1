// The ops of a quantised file. Their 8-bit integers are whole numbers in float32, whose sums are exact up to 2^24.
#include "core/graph/dim_terms.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

constexpr std::int64_t onnx_float32 = 1;

/// A scale or a zero point, which is one number or has one for each position along `axis`.
Expr along_or_single(const Expr& x, std::int64_t axis, int rank) {
  return element_count(x.shape()) == 1 ? reshape(x, {}) : along(x, axis_in(axis, rank), rank);
}

Expr give_bytes(Call& c, std::size_t output, const Expr& whole, ByteType type) {
  Value value = type == ByteType::int8 ? clamp(whole, -128, 127) : clamp(whole, 0, 255);
  value.byte_type = type;
  c.give(output, value);
  return value.tensor;
}

/// The input less its zero point, if it has one. That runs along `axis` if it is a vector.
Expr without_zero_point(Call& c, std::size_t input, std::size_t zero_point, std::int64_t axis) {
  Expr x = cast(c.widened(input), float32);
  if (!c.has(zero_point)) return x;
  const Expr zero = cast(c.widened(zero_point), float32);
  return x - (zero.rank() == x.rank() && zero.rank() > 1 ? zero : along_or_single(zero, axis, x.rank()));
}

Expr quantize_op(Call& c) {
  c.require("block_size", 0);
  c.require("precision", 0);
  c.flag("saturate");  // It concerns only the 8-bit floats.
  const std::int64_t named = c.integer("output_dtype", 0);
  const ByteType type = c.has(2) ? c.value(2).byte_type : named == 0 ? ByteType::uint8 : byte_type_for(named);
  if (type == ByteType::none || (named != 0 && byte_type_for(named) != type))
    fail<Unsupported>("Gyre quantises only to int8 and uint8");
  const std::int64_t axis = c.integer("axis", 1);
  const Expr x = cast(c[0], float32);
  const Expr whole = rounded_to_even(x / along_or_single(cast(c[1], float32), axis, x.rank()));
  give_bytes(c, 0, c.has(2) ? whole + along_or_single(c.widened(2), axis, x.rank()) : whole, type);
  return {};
}

Expr dequantize_op(Call& c) {
  c.require("block_size", 0);
  if (c.integer("output_dtype", 0) != 0) c.require("output_dtype", onnx_float32);
  const std::int64_t axis = c.integer("axis", 1);
  const Expr x = without_zero_point(c, 0, 2, axis);
  return x * along_or_single(c[1], axis, x.rank());
}

Expr dynamic_quantize_op(Call& c) {
  const Expr x = c[0];
  const Expr all = reshape(x, {element_count(x.shape())});
  const Expr low = minimum(min(all, {0}), 0);
  const Expr range = maximum(max(all, {0}), 0) - low;
  const Expr scale = select(range == 0, 1, range / 255);
  c.give(1, scale);
  const Expr zero = give_bytes(c, 2, rounded_to_even(-low / scale), ByteType::uint8);
  give_bytes(c, 0, rounded_to_even(x / scale) + zero, ByteType::uint8);
  return {};
}

Expr integer_product_op(Call& c) {
  const Expr a = without_zero_point(c, 0, 2, -2);
  return cast(matrix_product(a, without_zero_point(c, 1, 3, -1)), int32);
}

Expr integer_convolution_op(Call& c) {
  const Expr x = without_zero_point(c, 0, 2, 1);
  return cast(convolved(c, x, without_zero_point(c, 1, 3, 0)), int32);
}

}  // namespace

Operators quantized_operators() {
  return {{"ConvInteger", integer_convolution_op},
          {"DequantizeLinear", dequantize_op},
          {"DynamicQuantizeLinear", dynamic_quantize_op},
          {"MatMulInteger", integer_product_op},
          {"QuantizeLinear", quantize_op}};
}

}  // namespace gyre::onnx_import
