#pragma once

#include <type_traits>
#include <vector>

#include "gyre/core/graph.hpp"

// Elementwise ops broadcast as NumPy's do, but only a constant 1 stretches: two sizes that are known at run time must
// turn out equal. Integers and booleans are promoted as needed; float32 and float64 never mix without a `cast`.
namespace gyre {

/// An expression, a variable, or a number that takes the type of the other operand.
class Operand {
 public:
  Operand(const Expr& value) : value_(value) {}
  Operand(const Variable& variable) : value_(variable.read()) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(static_cast<long double>(number)), is_number_(true) {}

 private:
  friend struct Promotion;

  Expr value_;
  long double number_ = 0;
  bool is_number_ = false;
};

Expr operator+(const Operand& a, const Operand& b);
Expr operator-(const Operand& a, const Operand& b);
Expr operator*(const Operand& a, const Operand& b);
/// Between integers, rounds down.
Expr operator/(const Operand& a, const Operand& b);
/// Has the sign of `b`.
Expr operator%(const Operand& a, const Operand& b);
Expr operator-(const Expr& x);
Expr pow(const Operand& base, const Operand& exponent);
/// NaN in either operand gives NaN. A tie shares the gradient equally.
Expr maximum(const Operand& a, const Operand& b);
Expr minimum(const Operand& a, const Operand& b);
Expr clamp(const Expr& x, const Operand& low, const Operand& high);

Expr operator<(const Operand& a, const Operand& b);
Expr operator<=(const Operand& a, const Operand& b);
Expr operator>(const Operand& a, const Operand& b);
Expr operator>=(const Operand& a, const Operand& b);
Expr operator==(const Operand& a, const Operand& b);
Expr operator!=(const Operand& a, const Operand& b);
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& x);
Expr is_finite(const Expr& x);
/// The value not chosen has no effect, even if it is NaN.
Expr select(const Expr& condition, const Operand& if_true, const Operand& if_false);

Expr abs(const Expr& x);
Expr sign(const Expr& x);
Expr floor(const Expr& x);
Expr square(const Expr& x);
Expr sqrt(const Expr& x);
Expr rsqrt(const Expr& x);
Expr exp(const Expr& x);
Expr log(const Expr& x);
Expr log1p(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr erf(const Expr& x);
Expr tanh(const Expr& x);
Expr sigmoid(const Expr& x);
Expr relu(const Expr& x);
Expr softplus(const Expr& x);

Expr cast(const Expr& x, DType dtype);
Expr identity(const Expr& x);
/// The same value, through which no gradient flows.
Expr stop_gradient(const Expr& x);
Expr zeros_like(const Expr& x);
Expr ones_like(const Expr& x);

// Reductions over the given axes, or over all. `keep_axes` leaves them in the shape with size 1.
Expr sum(const Expr& x);
Expr sum(const Expr& x, const std::vector<int>& axes, bool keep_axes = false);
Expr mean(const Expr& x);
Expr mean(const Expr& x, const std::vector<int>& axes, bool keep_axes = false);
Expr max(const Expr& x);
Expr max(const Expr& x, const std::vector<int>& axes, bool keep_axes = false);
Expr min(const Expr& x);
Expr min(const Expr& x, const std::vector<int>& axes, bool keep_axes = false);
/// The int64 index of the first largest element.
Expr argmax(const Expr& x, int axis = -1);
/// Keeps the axis, with size 1.
Expr log_sum_exp(const Expr& x, int axis = -1);
Expr softmax(const Expr& x, int axis = -1);
Expr log_softmax(const Expr& x, int axis = -1);

/// `[..., k]` by `[k, n]` or `[k]`; or `[..., m, k]` by `[..., k, n]` with equal leading axes.
Expr matmul(const Expr& a, const Expr& b);
/// `x` `[..., in]` times the transpose of `weight` `[out, in]`. With `weight` `[heads, out, in]`, each head of `x`
/// `[batch, heads, in]` has its own matrix.
Expr linear(const Expr& x, const Expr& weight);

/// One size may be -1, which stands for the rest.
Expr reshape(const Expr& x, const Shape& shape);
Expr expand_dims(const Expr& x, int axis);
Expr squeeze(const Expr& x, int axis);
Expr broadcast_to(const Expr& x, const Shape& shape);
/// Axis i of the result is axis `order[i]` of `x`.
Expr transpose(const Expr& x, const std::vector<int>& order);
/// Swaps the last two axes.
Expr transpose(const Expr& x);
Expr flip(const Expr& x, int axis);
/// Elements `begin` up to `end`. A negative constant counts from the end; a range outside the axis is an error.
Expr slice(const Expr& x, int axis, const Dim& begin, const Dim& end);
/// Equal parts.
std::vector<Expr> split(const Expr& x, int parts, int axis = -1);
/// Adds zeros before and after.
Expr pad(const Expr& x, int axis, const Dim& before, const Dim& after);
Expr concat(const std::vector<Expr>& parts, int axis = -1);
/// Joins along the last axis.
template <std::convertible_to<Expr>... More>
Expr concat(const Expr& first, const Expr& second, const More&... more) {
  return concat(std::vector<Expr>{first, second, more...}, -1);
}
Expr stack(const std::vector<Expr>& parts, int axis = 0);

/// Replaces `axis` of `table` by the axes of `indices`. An index out of range is an error.
Expr gather(const Expr& table, const Expr& indices, int axis = 0);
/// `table` with `values` added where `gather` would read. Repeated indices add up.
Expr scatter_add(const Expr& table, const Expr& indices, const Expr& values, int axis = 0);
/// Adds a last axis. An index out of range gives a row of zeros.
Expr one_hot(const Expr& indices, const Dim& classes, DType dtype = float32);

}  // namespace gyre
