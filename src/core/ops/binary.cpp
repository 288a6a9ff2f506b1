// Elementwise ops of two operands, and select. Functions of floating-point numbers come from elementwise.inc.
#include <cmath>
#include <numbers>

#include "core/ops/elementwise.hpp"
#include "core/ops/support.hpp"
#include "core/ops/walk.hpp"

namespace gyre {
namespace {

Type same_types(const Node& node) {
  expect(node, node.operands[0].dtype() == node.operands[1].dtype(), "the operands must have one type; cast one");
  return {node.operands[0].dtype(), broadcast_shape(node)};
}

Type numeric(const Node& node) {
  expect(node, node.operands[0].dtype() != boolean, "it needs numeric operands; cast them");
  return same_types(node);
}

Type floating(const Node& node) {
  expect(node, is_floating(node.operands[0].dtype()), "it needs floating-point operands; cast them");
  return same_types(node);
}

Type integral(const Node& node) {
  expect(node, is_integer(node.operands[0].dtype()), "it needs integer operands");
  return same_types(node);
}

Type logical(const Node& node) {
  expect(node, node.operands[0].dtype() == boolean, "it needs boolean operands; compare the values with 0");
  return same_types(node);
}

Type comparison(const Node& node) { return {boolean, same_types(node).shape}; }

Strides strides_in(const Evaluation& e, const Tensor& x) {
  return broadcast_strides(x.shape(), e.result.shape().size());
}

template <auto Function>
void zip(const Evaluation& e) {
  with_type(e.operand(0).dtype(), [&]<class T>(T) {
    if constexpr (std::is_invocable_v<decltype(Function), T, T>) {
      auto* out = elements<decltype(Function(T{}, T{}))>(e.result);
      const T* a = elements<T>(e.operand(0));
      const T* b = elements<T>(e.operand(1));
      if (e.result.size() == 1) {
        *out = Function(*a, *b);
        return;
      }
      for (Walk w(e.result.shape(), {strides_in(e, e.operand(0)), strides_in(e, e.operand(1))}); !w.done(); w.next()) {
        for (std::int64_t i = 0; i < w.length(); ++i) {
          *out++ = Function(a[w.offset(0) + i * w.stride(0)], b[w.offset(1) + i * w.stride(1)]);
        }
      }
    }
  });
}

/// Integers wrap around instead of overflowing.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, std::uint64_t>;
template <class T>
concept Number = !std::is_same_v<T, bool>;

constexpr auto plus = []<Number T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b)); };
constexpr auto minus = []<Number T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b)); };
constexpr auto times = []<Number T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b)); };
constexpr auto over = []<std::floating_point T>(T a, T b) { return a / b; };
constexpr auto floor_over = []<std::signed_integral T>(T a, T b) {
  if (b == 0) fail("floor_divide: an integer is divided by zero");
  if (b == -1) return minus(T{0}, a);
  return static_cast<T>(a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0));
};
constexpr auto greater_of = []<Number T>(T a, T b) { return a > b || std::isnan(static_cast<double>(a)) ? a : b; };
constexpr auto lesser_of = []<Number T>(T a, T b) { return a < b || std::isnan(static_cast<double>(a)) ? a : b; };
constexpr auto is_less = []<class T>(T a, T b) { return a < b; };
constexpr auto is_at_most = []<class T>(T a, T b) { return a <= b; };
constexpr auto is_equal = []<class T>(T a, T b) { return a == b; };
constexpr auto both = []<std::same_as<bool> T>(T a, T b) { return a && b; };
constexpr auto either = []<std::same_as<bool> T>(T a, T b) { return a || b; };

void differentiate_add(Backward& b) {
  b.add(0, b.gradient());
  b.add(1, b.gradient());
}

void differentiate_subtract(Backward& b) {
  b.add(0, b.gradient());
  // Negating after the sum over broadcast axes is less work.
  if (b.wants(b.operand(1))) b.add(1, -sum_to_shape(b.gradient(), b.operand(1).shape()));
}

void differentiate_multiply(Backward& b) {
  if (b.operand(0).is(b.operand(1))) return b.add(0, (b.gradient() + b.gradient()) * b.operand(0));
  if (b.wants(b.operand(0))) b.add(0, b.gradient() * b.operand(1));
  if (b.wants(b.operand(1))) b.add(1, b.gradient() * b.operand(0));
}

void differentiate_divide(Backward& b) {
  const Expr quotient = b.gradient() / b.operand(1);
  b.add(0, quotient);
  if (b.wants(b.operand(1))) b.add(1, -sum_to_shape(quotient * b.result(), b.operand(1).shape()));
}

void differentiate_extremum(Backward& b) {
  const Expr share = select(b.operand(0) == b.operand(1), 0.5 * b.gradient(), b.gradient());
  for (std::size_t i = 0; i < 2; ++i) b.add(i, select(b.operand(i) == b.result(), share, 0));
}

Type select_type(const Node& node) {
  expect(node, node.operands[0].dtype() == boolean, "the condition must be boolean; compare it with 0");
  expect(node, node.operands[1].dtype() == node.operands[2].dtype(), "the choices must have one type; cast one");
  return {node.operands[1].dtype(), broadcast_shape(node)};
}

void evaluate_select(const Evaluation& e) {
  with_type(e.result.dtype(), [&]<class T>(T) {
    T* out = elements<T>(e.result);
    Walk w(e.result.shape(), {strides_in(e, e.operand(0)), strides_in(e, e.operand(1)), strides_in(e, e.operand(2))});
    for (; !w.done(); w.next()) {
      for (std::int64_t i = 0; i < w.length(); ++i) {
        const std::size_t choice = elements<bool>(e.operand(0))[w.offset(0) + i * w.stride(0)] ? 1 : 2;
        *out++ = elements<T>(e.operand(choice))[w.offset(choice) + i * w.stride(choice)];
      }
    }
  });
}

void differentiate_select(Backward& b) {
  if (b.wants(b.operand(1))) b.add(1, select(b.operand(0), b.gradient(), 0));
  if (b.wants(b.operand(2))) b.add(2, select(b.operand(0), 0, b.gradient()));
}

constexpr Op binary(std::string_view name, Type (*infer)(const Node&), void (*evaluate)(const Evaluation&),
                    void (*differentiate)(Backward&) = nullptr, bool may_fail = false) {
  return {name, 2, infer, evaluate, differentiate, {.elementwise = true, .may_fail = may_fail}, broadcast_row_axis};
}

Expr combine(const Op& op, const Operand& a, const Operand& b) {
  if (&op == &op::pow && Promotion::number(b) == 2) return a * a;
  return apply(op, Promotion::unify(op.name, a, b));
}

/// `gradient` is `nullptr` where none flows.
template <class Gradient>
void add_if_any(Backward& backward, std::size_t operand, const Gradient& gradient) {
  if constexpr (!std::is_null_pointer_v<Gradient>) backward.add(operand, gradient);
}

}  // namespace

const Op op::add = binary("add", numeric, zip<plus>, differentiate_add);
const Op op::subtract = binary("subtract", numeric, zip<minus>, differentiate_subtract);
const Op op::multiply = binary("multiply", numeric, zip<times>, differentiate_multiply);
const Op op::divide = binary("divide", floating, zip<over>, differentiate_divide);
const Op op::floor_divide = binary("floor_divide", integral, zip<floor_over>, nullptr, true);
const Op op::maximum = binary("maximum", numeric, zip<greater_of>, differentiate_extremum);
const Op op::minimum = binary("minimum", numeric, zip<lesser_of>, differentiate_extremum);
const Op op::less = binary("less", comparison, zip<is_less>);
const Op op::less_equal = binary("less_equal", comparison, zip<is_at_most>);
const Op op::equal = binary("equal", comparison, zip<is_equal>);
const Op op::logical_and = binary("logical_and", logical, zip<both>);
const Op op::logical_or = binary("logical_or", logical, zip<either>);
const Op op::select{"select",          3, select_type, evaluate_select, differentiate_select, {.elementwise = true},
                    broadcast_row_axis};

#define GYRE_INTERNAL_BINARY(name, reference, simd, c_float, c_double, cuda, onnx, for_a, for_b)    \
  namespace {                                                                                       \
  constexpr auto name##_reference = []<std::floating_point T>(T a, T b) -> T { return reference; }; \
  void differentiate_##name(Backward& backward) {                                                   \
    [[maybe_unused]] const Expr g = backward.gradient(), y = backward.result();                     \
    [[maybe_unused]] const Expr a = backward.operand(0), b = backward.operand(1);                   \
    add_if_any(backward, 0, for_a);                                                                 \
    add_if_any(backward, 1, for_b);                                                                 \
  }                                                                                                 \
  }                                                                                                 \
  const Op op::name = binary(#name, floating, zip<name##_reference>, differentiate_##name);
#define GYRE_BINARY(name, ...)            \
  GYRE_INTERNAL_BINARY(name, __VA_ARGS__) \
  Expr name(const Operand& a, const Operand& b) { return combine(op::name, a, b); }
#include "core/ops/elementwise.inc"

std::vector<const Op*> binary_ops() {
  return {&op::add,  &op::subtract,   &op::multiply, &op::divide,      &op::floor_divide, &op::maximum, &op::minimum,
          &op::less, &op::less_equal, &op::equal,    &op::logical_and, &op::logical_or,   &op::select};
}

Expr operator+(const Operand& a, const Operand& b) { return combine(op::add, a, b); }
Expr operator-(const Operand& a, const Operand& b) { return combine(op::subtract, a, b); }
Expr operator*(const Operand& a, const Operand& b) { return combine(op::multiply, a, b); }

Expr operator/(const Operand& a, const Operand& b) {
  const std::vector<Expr> operands = Promotion::unify(op::divide.name, a, b);
  return apply(is_integer(operands[0].dtype()) ? op::floor_divide : op::divide, operands);
}

Expr operator%(const Operand& a, const Operand& b) {
  const Expr quotient = a / b;
  return a - (is_integer(quotient.dtype()) ? quotient : floor(quotient)) * b;
}

Expr maximum(const Operand& a, const Operand& b) { return combine(op::maximum, a, b); }
Expr minimum(const Operand& a, const Operand& b) { return combine(op::minimum, a, b); }
Expr operator<(const Operand& a, const Operand& b) { return combine(op::less, a, b); }
Expr operator<=(const Operand& a, const Operand& b) { return combine(op::less_equal, a, b); }
Expr operator>(const Operand& a, const Operand& b) { return b < a; }
Expr operator>=(const Operand& a, const Operand& b) { return b <= a; }
Expr operator==(const Operand& a, const Operand& b) { return combine(op::equal, a, b); }
Expr operator!=(const Operand& a, const Operand& b) { return !(a == b); }
Expr operator&&(const Expr& a, const Expr& b) { return combine(op::logical_and, a, b); }
Expr operator||(const Expr& a, const Expr& b) { return combine(op::logical_or, a, b); }

Expr select(const Expr& condition, const Operand& if_true, const Operand& if_false) {
  require_visible(condition.graph(), condition, "select");
  const std::vector<Expr> operands = Promotion::unify(op::select.name, if_true, if_false, condition);
  return apply(op::select, {operands[2], operands[0], operands[1]});
}

}  // namespace gyre
