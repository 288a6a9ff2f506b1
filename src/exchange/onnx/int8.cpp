// Both sides of a product are uint8 with a zero point of 128. On x86 without VNNI, ONNX Runtime's product of uint8 and
// int8 saturates. DynamicQuantizeLinear is not used either: its one scale would make a row depend on the others in
// its batch, and on their padding.
#include "exchange/onnx/int8.hpp"

#include <numeric>

#include "core/graph/op.hpp"
#include "core/ops/int8.hpp"

namespace gyre {
namespace {

using Name = OnnxBuilder::Name;

constexpr std::uint8_t zero_point = 128;

struct RoundedLines {
  Name bytes;
  /// With 1 as the last size.
  Name scales;
};

Name zero_point_in(OnnxBuilder& onnx) { return onnx.bytes({{}, {zero_point}}, "zero_point"); }

RoundedLines round_constant(OnnxBuilder& onnx, const Tensor& weights) {
  const Int8Lines lines = quantize_lines(weights);
  OnnxBytes shifted{weights.shape(), {}};
  for (const std::int8_t value : lines.values) shifted.values.push_back(static_cast<std::uint8_t>(value + zero_point));
  Sizes shape = weights.shape();
  shape.back() = 1;
  return {onnx.bytes(std::move(shifted), "weights"), onnx.constant(Tensor::of(shape, lines.scales), "scales")};
}

RoundedLines round_lines(OnnxBuilder& onnx, const Expr& value) {
  if (made_by(value, op::constant)) return round_constant(onnx, value.node()->attributes.tensor);
  const auto number = [&](double constant) { return onnx.number(float32, constant); };
  const Name x = onnx(value);
  const Sizes last{value.rank() - 1};
  const Name largest =
      onnx.add("Max", {onnx.add("ReduceMax", {onnx.add("Abs", {x})}, {{"axes", last}}), number(min_int8_range)});
  const Name scaled = onnx.add("Mul", {x, onnx.add("Div", {number(127), largest})});
  // Zero, or NaN for a line that is not finite. A maximum may lose NaN, and a byte cannot hold it.
  const Name fault = onnx.add("ReduceSum", {onnx.add("Sub", {x, x}), onnx.integers(last)});
  return {onnx.add("QuantizeLinear", {scaled, number(1), zero_point_in(onnx)}),
          onnx.add("Add", {onnx.add("Div", {largest, number(127)}), fault})};
}

}  // namespace

Name translate_int8_product(OnnxBuilder& onnx, const Node& node) {
  const RoundedLines x = round_lines(onnx, node.operands[0]);
  const RoundedLines weights = round_lines(onnx, node.operands[1]);
  Sizes turned(node.operands[1].shape().size());
  std::iota(turned.begin(), turned.end(), 0);
  std::swap(turned.back(), turned[turned.size() - 2]);
  const Name zero = zero_point_in(onnx);
  const Name sums = onnx.add("MatMulInteger", {x.bytes, onnx.transpose(weights.bytes, turned), zero, zero});
  return onnx.add("Mul",
                  {onnx.add("Mul", {onnx.cast(sums, float32), onnx.transpose(weights.scales, turned)}), x.scales});
}

Name translate_int8_lookup(OnnxBuilder& onnx, const Expr& table, const Name& indices) {
  const RoundedLines rows = round_lines(onnx, table);
  const Name whole = onnx.add(
      "DequantizeLinear", {onnx.add("Gather", {rows.bytes, indices}), onnx.number(float32, 1), zero_point_in(onnx)});
  return onnx.add("Mul", {whole, onnx.add("Gather", {rows.scales, indices})});
}

}  // namespace gyre
