#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/ops/support.hpp"

namespace gyre {
namespace {

Type floating_operand(const Node& node) {
  expect(node, is_floating(node.operands[0].dtype()), "it needs a floating-point operand; cast it");
  return type_of(node.operands[0]);
}

Type numeric_operand(const Node& node) {
  expect(node, node.operands[0].dtype() != boolean, "it needs a numeric operand; cast it");
  return type_of(node.operands[0]);
}

/// Computed in double precision and rounded once, so that the reference is as right as float32 can be.
template <double (*Function)(double)>
void map_floating(const Evaluation& e) {
  with_floating_type(e.result.dtype(), [&]<class T>(T) {
    std::transform(elements<T>(e.operand(0)), elements<T>(e.operand(0)) + e.result.size(), elements<T>(e.result),
                   [](T x) { return static_cast<T>(Function(x)); });
  });
}

template <auto Function>
void map_any(const Evaluation& e) {
  with_type(e.result.dtype(), [&]<class T>(T) {
    std::transform(elements<T>(e.operand(0)), elements<T>(e.operand(0)) + e.result.size(), elements<T>(e.result),
                   [](T x) { return static_cast<T>(Function(x)); });
  });
}

/// `Slope` takes the result's gradient, the operand and the result.
template <Expr (*Slope)(const Expr&, const Expr&, const Expr&)>
void chain(Backward& b) {
  b.add(0, Slope(b.gradient(), b.operand(0), b.result()));
}

constexpr Op unary(std::string_view name, Type (*infer)(const Node&), void (*evaluate)(const Evaluation&),
                   void (*differentiate)(Backward&) = nullptr) {
  return {name, 1, infer, evaluate, differentiate, {.elementwise = true}, broadcast_row_axis};
}

using In = const Expr&;

constexpr auto negated = []<class T>(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return -x;
  } else {
    return static_cast<T>(0 - static_cast<std::uint64_t>(x));
  }
};
constexpr auto magnitude = []<class T>(T x) { return std::signbit(static_cast<double>(x)) ? negated(x) : x; };
constexpr auto signum = []<class T>(T x) { return x > T{0} ? T{1} : static_cast<double>(x) < 0 ? negated(T{1}) : x; };
constexpr auto is_zero = []<class T>(T x) { return x == T{0}; };

double floor_of(double x) { return std::floor(x); }
double sqrt_of(double x) { return std::sqrt(x); }
double rsqrt_of(double x) { return 1 / std::sqrt(x); }
double exp_of(double x) { return std::exp(x); }
double log_of(double x) { return std::log(x); }
double log1p_of(double x) { return std::log1p(x); }
double sin_of(double x) { return std::sin(x); }
double cos_of(double x) { return std::cos(x); }
double erf_of(double x) { return std::erf(x); }
double tanh_of(double x) { return std::tanh(x); }
double sigmoid_of(double x) { return 1 / (1 + std::exp(-x)); }

Expr negate_slope(In g, In, In) { return -g; }
Expr abs_slope(In g, In x, In) { return g * sign(x); }
Expr sqrt_slope(In g, In, In y) { return g / (y + y); }
Expr rsqrt_slope(In g, In x, In y) { return g * (-0.5 * y / x); }
Expr exp_slope(In g, In, In y) { return g * y; }
Expr log_slope(In g, In x, In) { return g / x; }
Expr log1p_slope(In g, In x, In) { return g / (1 + x); }
Expr sin_slope(In g, In x, In) { return g * cos(x); }
Expr cos_slope(In g, In x, In) { return -(g * sin(x)); }
Expr erf_slope(In g, In x, In) { return g * (2 * std::numbers::inv_sqrtpi * exp(-square(x))); }
Expr tanh_slope(In g, In, In y) { return apply(op::tanh_slope, {g, y}); }
Expr sigmoid_slope(In g, In, In y) { return apply(op::sigmoid_slope, {g, y}); }
Expr cast_slope(In g, In x, In) { return cast(g, x.dtype()); }

Type logical_operand(const Node& node) {
  expect(node, node.operands[0].dtype() == boolean, "it needs a boolean operand; compare the value with 0");
  return type_of(node.operands[0]);
}

Type cast_type(const Node& node) { return {node.attributes.dtype, node.operands[0].shape()}; }
void evaluate_cast(const Evaluation& e) { convert_elements(e.operand(0), e.result); }

}  // namespace

const Op op::negate = unary("negate", numeric_operand, map_any<negated>, chain<negate_slope>);
const Op op::abs = unary("abs", numeric_operand, map_any<magnitude>, chain<abs_slope>);
const Op op::sign = unary("sign", numeric_operand, map_any<signum>);
const Op op::floor = unary("floor", floating_operand, map_floating<floor_of>);
const Op op::sqrt = unary("sqrt", floating_operand, map_floating<sqrt_of>, chain<sqrt_slope>);
const Op op::rsqrt = unary("rsqrt", floating_operand, map_floating<rsqrt_of>, chain<rsqrt_slope>);
const Op op::exp = unary("exp", floating_operand, map_floating<exp_of>, chain<exp_slope>);
const Op op::log = unary("log", floating_operand, map_floating<log_of>, chain<log_slope>);
const Op op::log1p = unary("log1p", floating_operand, map_floating<log1p_of>, chain<log1p_slope>);
const Op op::sin = unary("sin", floating_operand, map_floating<sin_of>, chain<sin_slope>);
const Op op::cos = unary("cos", floating_operand, map_floating<cos_of>, chain<cos_slope>);
const Op op::erf = unary("erf", floating_operand, map_floating<erf_of>, chain<erf_slope>);
const Op op::tanh = unary("tanh", floating_operand, map_floating<tanh_of>, chain<gyre::tanh_slope>);
const Op op::sigmoid = unary("sigmoid", floating_operand, map_floating<sigmoid_of>, chain<gyre::sigmoid_slope>);
const Op op::logical_not = unary("logical_not", logical_operand, map_any<is_zero>);
const Op op::cast = unary("cast", cast_type, evaluate_cast, chain<cast_slope>);

std::vector<const Op*> unary_ops() {
  return {&op::negate, &op::abs, &op::sign, &op::floor, &op::sqrt, &op::rsqrt,   &op::exp,         &op::log,
          &op::log1p,  &op::sin, &op::cos,  &op::erf,   &op::tanh, &op::sigmoid, &op::logical_not, &op::cast};
}

Expr operator-(const Expr& x) { return apply(op::negate, {x}); }
Expr operator!(const Expr& x) { return apply(op::logical_not, {x}); }
Expr abs(const Expr& x) { return apply(op::abs, {x}); }
Expr sign(const Expr& x) { return apply(op::sign, {x}); }
Expr floor(const Expr& x) { return apply(op::floor, {x}); }
Expr sqrt(const Expr& x) { return apply(op::sqrt, {x}); }
Expr rsqrt(const Expr& x) { return apply(op::rsqrt, {x}); }
Expr exp(const Expr& x) { return apply(op::exp, {x}); }
Expr log(const Expr& x) { return apply(op::log, {x}); }
Expr log1p(const Expr& x) { return apply(op::log1p, {x}); }
Expr sin(const Expr& x) { return apply(op::sin, {x}); }
Expr cos(const Expr& x) { return apply(op::cos, {x}); }
Expr erf(const Expr& x) { return apply(op::erf, {x}); }
Expr tanh(const Expr& x) { return apply(op::tanh, {x}); }
Expr sigmoid(const Expr& x) { return apply(op::sigmoid, {x}); }
Expr cast(const Expr& x, DType dtype) { return x.dtype() == dtype ? x : apply(op::cast, {x}, {.dtype = dtype}); }

}  // namespace gyre
