#pragma once

#include <concepts>

#include "gyre/core/neural_variable.hpp"

// For cells with heads and matrix states. A vector is the last axis of a value and a matrix the last two, so the same
// equations serve one row, a batch, or a batch of heads. All take either `Expr` or `NeuralVariable`.
//
// They are templates so that a program's own function of the same name is preferred.
namespace gyre {

namespace detail {
template <class T>
concept Symbolic = std::same_as<T, Expr> || std::same_as<T, NeuralVariable>;

Expr with_heads(const Expr& x, std::int64_t heads);
Expr without_heads(const Expr& x);
}  // namespace detail

/// `[..., heads * n]` as `[..., heads, n]`.
template <detail::Symbolic Value>
Value split_heads(const Value& x, std::int64_t heads) {
  if constexpr (std::same_as<Value, Expr>) {
    return detail::with_heads(x, heads);
  } else {
    return lift(detail::with_heads, x, heads);
  }
}

/// `[..., heads, n]` as `[..., heads * n]`.
template <detail::Symbolic Value>
Value join_heads(const Value& x) {
  if constexpr (std::same_as<Value, Expr>) {
    return detail::without_heads(x);
  } else {
    return lift(detail::without_heads, x);
  }
}

/// The matrices `a[i] * b[j]`.
template <detail::Symbolic Value>
Value outer(const Value& a, const Value& b) {
  return expand_dims(a, -1) * expand_dims(b, -2);
}

/// Vectors `[..., m]` times matrices `[..., m, n]`.
template <detail::Symbolic Value>
Value vecmat(const Value& vector, const Value& matrix) {
  return sum(expand_dims(vector, -1) * matrix, {-2});
}

/// Matrices `[..., m, n]` times vectors `[..., n]`.
template <detail::Symbolic Value>
Value matvec(const Value& matrix, const Value& vector) {
  return sum(matrix * expand_dims(vector, -2), {-1});
}

/// `x / sqrt(sum(x * x) + 1e-6)`, along the last axis.
template <detail::Symbolic Value>
Value normalize(const Value& x) {
  return x * rsqrt(sum(x * x, {-1}, true) + 1e-6);
}

template <detail::Symbolic Value>
Value log_sigmoid(const Value& x) {
  return -softplus(-x);
}

/// The value of `hard` with the gradient of `soft`, which must be finite.
template <detail::Symbolic Value>
Value surrogate(const Value& hard, const Value& soft) {
  return stop_gradient(hard) + (soft - stop_gradient(soft));
}

}  // namespace gyre
