#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gyre/core/tensor.hpp"

namespace gyre {

class Expr;
class Graph;
struct Node;
struct DimTerms;

/// The size of an axis: a constant, or a polynomial in sizes that are known at run time.
class Dim {
 public:
  Dim(std::int64_t constant = 0) : constant_(constant) {}
  /// The run-time value of an integer scalar, which must not be negative.
  static Dim of(const Expr& scalar);

  bool is_constant() const { return terms_ == nullptr; }
  /// The constant; throws for a size that is known only at run time.
  std::int64_t value() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  /// Rounds down.
  friend Dim operator/(const Dim& a, const Dim& b);
  /// Whether the two are known to be equal for all inputs.
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend struct DimTerms;

  std::int64_t constant_;
  std::shared_ptr<const DimTerms> terms_;
};

Dim maximum(const Dim& a, const Dim& b);
Dim minimum(const Dim& a, const Dim& b);

using Shape = std::vector<Dim>;

std::string to_string(const Dim& dim);
std::string to_string(const Shape& shape);

/// A handle to a symbolic value, valid while its `Graph` lives.
class Expr {
 public:
  Expr() = default;

  bool defined() const { return node_ != nullptr; }
  DType dtype() const;
  const Shape& shape() const;
  /// Negative axes count from the end, here and in every op.
  const Dim& shape(int axis) const;
  int rank() const { return static_cast<int>(shape().size()); }
  Graph& graph() const;

  /// Element `index` along the first axis. A negative constant counts from the end.
  Expr operator[](std::int64_t index) const;
  Expr operator[](const Expr& index) const;

  /// Whether both are handles to one value. (`==` compares elements.)
  bool is(const Expr& other) const { return node_ == other.node_ && output_ == other.output_; }

  // For Gyre's own sources, and not promised.
  Expr(Node* node, int output) : node_(node), output_(output) {}
  Node* node() const { return node_; }
  int output() const { return output_; }

 private:
  Node* node_ = nullptr;
  int output_ = 0;
};

}  // namespace gyre

template <>
struct std::hash<gyre::Expr> {
  std::size_t operator()(const gyre::Expr& x) const noexcept {
    return std::hash<const void*>()(x.node()) + static_cast<std::size_t>(x.output());
  }
};

template <>
struct std::equal_to<gyre::Expr> {
  bool operator()(const gyre::Expr& a, const gyre::Expr& b) const noexcept { return a.is(b); }
};
