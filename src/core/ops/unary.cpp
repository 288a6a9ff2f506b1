// Elementwise ops of one operand. Those that take only floating-point numbers come from elementwise.inc.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/ops/elementwise.hpp"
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

/// An op's `differentiate`, from a function of the result's gradient, the operand and the result. Null if that function
/// returns `nullptr`.
template <auto Derivative>
constexpr auto chain_rule() {
  if constexpr (std::is_null_pointer_v<std::invoke_result_t<decltype(Derivative), Expr, Expr, Expr>>) {
    return nullptr;
  } else {
    return +[](Backward& b) { b.add(0, Derivative(b.gradient(), b.operand(0), b.result())); };
  }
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

Expr negate_derivative(In g, In, In) { return -g; }
Expr abs_derivative(In g, In x, In) { return g * sign(x); }
Expr cast_derivative(In g, In x, In) { return cast(g, x.dtype()); }

#define GYRE_UNARY(name, reference, simd, c_float, c_double, cuda, onnx, derivative) \
  double name##_reference(double a) { return reference; }                            \
  auto name##_derivative([[maybe_unused]] In g, [[maybe_unused]] In a, [[maybe_unused]] In y) { return derivative; }
#include "core/ops/elementwise.inc"

Type logical_operand(const Node& node) {
  expect(node, node.operands[0].dtype() == boolean, "it needs a boolean operand; compare the value with 0");
  return type_of(node.operands[0]);
}

Type cast_type(const Node& node) { return {node.attributes.dtype, node.operands[0].shape()}; }
void evaluate_cast(const Evaluation& e) { convert_elements(e.operand(0), e.result); }

}  // namespace

const Op op::negate = unary("negate", numeric_operand, map_any<negated>, chain_rule<negate_derivative>());
const Op op::abs = unary("abs", numeric_operand, map_any<magnitude>, chain_rule<abs_derivative>());
const Op op::sign = unary("sign", numeric_operand, map_any<signum>);
const Op op::logical_not = unary("logical_not", logical_operand, map_any<is_zero>);
const Op op::cast = unary("cast", cast_type, evaluate_cast, chain_rule<cast_derivative>());

#define GYRE_UNARY(name, ...)                                                                                          \
  const Op op::name = unary(#name, floating_operand, map_floating<name##_reference>, chain_rule<name##_derivative>()); \
  Expr name(const Expr& x) { return apply(op::name, {x}); }
#include "core/ops/elementwise.inc"

std::vector<const Op*> unary_ops() { return {&op::negate, &op::abs, &op::sign, &op::logical_not, &op::cast}; }

Expr operator-(const Expr& x) { return apply(op::negate, {x}); }
Expr operator!(const Expr& x) { return apply(op::logical_not, {x}); }
Expr abs(const Expr& x) { return apply(op::abs, {x}); }
Expr sign(const Expr& x) { return apply(op::sign, {x}); }
Expr cast(const Expr& x, DType dtype) { return x.dtype() == dtype ? x : apply(op::cast, {x}, {.dtype = dtype}); }

}  // namespace gyre
