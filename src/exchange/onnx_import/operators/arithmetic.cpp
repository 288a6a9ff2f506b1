// Elementwise arithmetic, comparisons and casts.
#include <cmath>
#include <functional>
#include <numbers>

#include "core/graph/op.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

/// A vector that is added to a product is a bias.
Expr add_op(Call& c) {
  const auto operand = [&](std::size_t own, std::size_t other) {
    const StoredTensor* stored = c.value(own).stored;
    const Expr& beside = c.value(other).tensor;
    const bool is_bias =
        stored != nullptr && stored->value.rank() == 1 && beside.defined() && made_by(beside, op::matmul);
    return is_bias ? c.weight(own) : c[own];
  };
  const Expr first = operand(0, 1);
  return first + operand(1, 0);
}

/// Towards zero, where Gyre's rounds down.
Expr whole_quotient(const Expr& a, const Expr& b) {
  const Expr down = a / b;
  return down + cast((a < 0) != (b < 0) && down * b != a, a.dtype());
}

Expr divide_op(Call& c) { return is_floating(c[0].dtype()) ? c[0] / c[1] : whole_quotient(c[0], c[1]); }

Expr remainder_op(Call& c) {
  const Expr a = c[0];
  const Expr b = c[1];
  const bool has_sign_of_dividend = c.flag("fmod");
  if (!is_floating(a.dtype())) return has_sign_of_dividend ? a - whole_quotient(a, b) * b : a % b;
  const Expr finite = has_sign_of_dividend ? sign(a) * (abs(a) % abs(b)) : a % b;
  const Expr beside_infinity = has_sign_of_dividend ? a : select(sign(a) * b < 0, b, a);
  return select(abs(b) == INFINITY && is_finite(a), beside_infinity, finite);
}

Expr power_op(Call& c) {
  const Expr base = c[0];
  const Expr exponent = c[1];
  const Tensor* fixed = c.known.constant(exponent);
  if (fixed != nullptr && fixed->size() == 1 && fixed->rank() <= base.rank()) {
    const auto number = fixed->item<double>();
    if (number == 1) return base;
    if (number == 2) return base * base;
    if (number == 3) return base * base * base;
    if (number == 0.5 && is_floating(base.dtype())) return sqrt(base);
  }
  const DType dtype = base.dtype() == float32 ? float32 : float64;
  return cast(pow(cast(base, dtype), cast(exponent, dtype)), base.dtype());
}

/// exp(x) - 1, with its digits near zero.
Expr exp_minus_one(const Expr& x) { return tanh(0.5 * x) * (exp(x) + 1); }

Expr hyperbolic_sine(Call& c) { return 0.5 * (exp_minus_one(c[0]) - exp_minus_one(-c[0])); }

Expr inverse_hyperbolic_sine(Call& c) {
  const Expr size = select(c[0] < 0, -c[0], c[0]);
  const Expr result = select(size > 1e8, log(maximum(size, 1)) + std::numbers::ln2,
                             log1p(size + size * size / (1 + sqrt(1 + size * size))));
  return select(c[0] < 0, -result, result);
}

/// Brings the argument within tan(pi / 8) of zero, where the series converges quickly.
Expr arc_tangent(const Expr& x) {
  const Expr size = select(x < 0, -x, x);
  const Expr is_steep = size > std::numbers::sqrt2 + 1;
  const Expr is_flat = size < std::numbers::sqrt2 - 1;
  const Expr near =
      select(is_steep, -1, select(is_flat, size, size - 1)) / select(is_steep, size, select(is_flat, 1, size + 1));
  const Expr squared = near * near;
  Expr series = zeros_like(x);
  for (int term = x.dtype() == float32 ? 8 : 19; term >= 0; --term) series = 1.0 / (2 * term + 1) - squared * series;
  const Expr quarters = cast(is_steep, x.dtype()) + cast(!is_flat, x.dtype());
  const Expr angle = near * series + quarters * (std::numbers::pi / 4);
  return select(x < 0, -angle, angle);
}

Expr arc_sine(Call& c) { return 2 * arc_tangent(c[0] / (1 + sqrt((1 - c[0]) * (1 + c[0])))); }

/// A few integers that were cast to floating point, or a whole constant, as int64. Else undefined.
Expr integers_behind(Call& c, const Expr& x) {
  if (made_by(x, op::cast) && KnownValues::has_dims(x.node()->operands[0])) return cast(x.node()->operands[0], int64);
  const Tensor* fixed = c.known.constant(x);
  if (fixed == nullptr || fixed->size() != 1) return {};
  const auto number = fixed->item<double>();
  return std::abs(number) < 0x1p62 && number == std::floor(number) ? c.graph.constant(fixed->cast(int64)) : Expr();
}

/// Keras compares a loop's counter as floating point, which would hide that it only counts the steps.
template <class Compare>
Expr comparison_op(Call& c) {
  const Expr a = c[0];
  const Expr b = c[1];
  if (!is_floating(a.dtype()) || a.dtype() != b.dtype()) return Compare()(a, b);
  const Expr whole_a = integers_behind(c, a);
  const Expr whole_b = whole_a.defined() ? integers_behind(c, b) : Expr();
  return whole_b.defined() ? Compare()(whole_a, whole_b) : Compare()(a, b);
}

Expr clip_op(Call& c) {
  const Expr raised = c.has(1) ? maximum(c[0], c.scalar(1)) : c[0];
  return c.has(2) ? minimum(raised, c.scalar(2)) : raised;
}

Expr where_op(Call& c) {
  Expr all = select(c[0], c[1], c[2]);
  const Tensor* condition = c.known.constant(c[0]);
  if (condition == nullptr || condition->size() != 1) return all;
  return broadcast_to(condition->item<bool>() ? c[1] : c[2], all.shape());
}

Expr is_infinite(Call& c) {
  const Expr never = c.graph.full(boolean, c[0].shape(), 0);
  const Expr above = c.flag("detect_positive", true) ? c[0] == INFINITY : never;
  return c.flag("detect_negative", true) ? above || c[0] == -INFINITY : above;
}

Expr converted(Call& c, DType dtype) {
  // These concern only the 8-bit floats.
  c.flag("saturate");
  c.choice("round_mode", {"up", "down", "nearest"});
  return cast(c.widened(0), dtype);
}

Expr cast_op(Call& c) {
  const std::int64_t type = c.required("to", Attribute::Kind::integer).integers[0];
  if (!dtype_for(type)) fail<Unsupported>("it casts to ", type_title(type), ", which Gyre lacks");
  if (is_half_precision(type)) c.translator.warnings.insert(half_precision_warning);
  return converted(c, *dtype_for(type));
}

Expr dropout_op(Call& c) {
  // The seed and the ratio have an effect only in training mode.
  c.integer("seed", 0);
  c.real("ratio", 0);
  if (c.has(1)) c.value(1);
  if (c.has(2) && c.constant(2).item<bool>() && (!c.has(1) || c.constant(1).item<double>() != 0))
    fail<Unsupported>("it is in training mode; export the model for inference");
  c.give(1, c.graph.full(boolean, c[0].shape(), 1));
  return c[0];
}

Expr combine_all(Call& c, Expr (*combine)(const Operand&, const Operand&)) {
  Expr total = c[0];
  for (std::size_t i = 1; i < c.input_count(); ++i) total = combine(total, c[i]);
  return total;
}

Expr sum_of_all(Call& c) {
  return combine_all(c, [](const Operand& a, const Operand& b) { return a + b; });
}

}  // namespace

Expr rounded_to_even(const Expr& x) {
  const Expr down = floor(x);
  const Expr rest = x - down;
  return select(rest > 0.5 || (rest == 0.5 && down != 2 * floor(0.5 * down)), down + 1, down);
}

Operators arithmetic_operators() {
  return {{"Abs", [](Call& c) { return abs(c[0]); }},
          {"Acos", [](Call& c) { return 2 * arc_tangent(sqrt((1 - c[0]) / (1 + c[0]))); }},
          {"Acosh", [](Call& c) { return log1p(c[0] - 1 + sqrt(c[0] - 1) * sqrt(c[0] + 1)); }},
          {"Add", add_op},
          {"And", [](Call& c) { return c[0] && c[1]; }},
          {"Asin", arc_sine},
          {"Asinh", inverse_hyperbolic_sine},
          {"Atan", [](Call& c) { return arc_tangent(c[0]); }},
          {"Atanh", [](Call& c) { return 0.5 * (log1p(c[0]) - log1p(-c[0])); }},
          {"Cast", cast_op},
          {"CastLike", [](Call& c) { return converted(c, c[1].dtype()); }},
          {"Ceil", [](Call& c) { return -floor(-c[0]); }},
          {"Clip", clip_op},
          {"Cos", [](Call& c) { return cos(c[0]); }},
          {"Cosh", [](Call& c) { return 0.5 * (exp(c[0]) + exp(-c[0])); }},
          {"Div", divide_op},
          {"Dropout", dropout_op},
          {"Equal", comparison_op<std::equal_to<>>},
          {"Erf", [](Call& c) { return erf(c[0]); }},
          {"Exp", [](Call& c) { return exp(c[0]); }},
          {"Floor", [](Call& c) { return floor(c[0]); }},
          {"Greater", comparison_op<std::greater<>>},
          {"GreaterOrEqual", comparison_op<std::greater_equal<>>},
          {"IsInf", is_infinite},
          {"IsNaN", [](Call& c) { return !(abs(c[0]) <= INFINITY); }},
          {"Less", comparison_op<std::less<>>},
          {"LessOrEqual", comparison_op<std::less_equal<>>},
          {"Log", [](Call& c) { return log(c[0]); }},
          {"Max", [](Call& c) { return combine_all(c, maximum); }},
          {"Mean", [](Call& c) { return sum_of_all(c) / c.input_count(); }},
          {"Min", [](Call& c) { return combine_all(c, minimum); }},
          {"Mod", remainder_op},
          {"Mul", [](Call& c) { return c[0] * c[1]; }},
          {"Neg", [](Call& c) { return -c[0]; }},
          {"Not", [](Call& c) { return !c[0]; }},
          {"Or", [](Call& c) { return c[0] || c[1]; }},
          {"Pow", power_op},
          {"Reciprocal", [](Call& c) { return 1 / c[0]; }},
          {"Round", [](Call& c) { return rounded_to_even(c[0]); }},
          {"Sign", [](Call& c) { return sign(c[0]); }},
          {"Sin", [](Call& c) { return sin(c[0]); }},
          {"Sinh", hyperbolic_sine},
          {"Sqrt", [](Call& c) { return sqrt(c[0]); }},
          {"Sub", [](Call& c) { return c[0] - c[1]; }},
          {"Sum", sum_of_all},
          {"Tan", [](Call& c) { return sin(c[0]) / cos(c[0]); }},
          {"Where", where_op},
          {"Xor", [](Call& c) { return c[0] != c[1]; }}};
}

}  // namespace gyre::onnx_import
