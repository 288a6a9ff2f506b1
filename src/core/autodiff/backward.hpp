#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/graph/op.hpp"
#include "core/graph/scope.hpp"

namespace gyre {

/// The nodes that a backward pass walks through: those from `first_id` on, and in `scope` if one is given.
struct Subgraph {
  std::int64_t first_id = 0;
  const Scope* scope = nullptr;
  /// If given, replaces each term before it joins the gradient of `x`.
  std::function<Expr(const Expr& x, const Expr& term)> adjust_term;
};

/// The vector-Jacobian product. `seeds` are the gradients of `ys` (cotangents), and undefined ones are skipped. Gives a
/// gradient for each of `xs`, undefined where it is zero.
std::vector<Expr> backpropagate(std::span<const Expr> ys, std::span<const Expr> seeds, std::span<const Expr> xs,
                                const Subgraph& subgraph);

/// Sums `x` over the axes along which `shape` was broadcast to its own.
Expr sum_to_shape(const Expr& x, const Shape& shape);

/// `accumulator + term`, without building the zeros around a term that touches only a part.
Expr accumulate(const Expr& accumulator, const Expr& term);

/// What an op's derivative sees.
class Backward {
 public:
  const Node& node() const { return *node_; }
  const Expr& operand(std::size_t index) const { return node_->operands[index]; }
  Expr result() const { return node_->output(); }
  /// Of an output. For a node with several, it may be undefined.
  const Expr& gradient(const Expr& output) const { return gradients_[static_cast<std::size_t>(output.output())]; }
  const Expr& gradient() const { return gradients_[0]; }

  bool wants(const Expr& x) const { return varied_.contains(x); }
  /// Adds to the gradient of `x`, summing over the axes that it was broadcast along. An unwanted term is dropped.
  void add(const Expr& x, const Expr& term);
  void add(std::size_t index, const Expr& term) { add(operand(index), term); }

 private:
  friend std::vector<Expr> backpropagate(std::span<const Expr> ys, std::span<const Expr> seeds,
                                         std::span<const Expr> xs, const Subgraph& subgraph);
  Expr summed_gradient(const Expr& x);

  const Subgraph* subgraph_ = nullptr;
  const Node* node_ = nullptr;
  std::vector<Expr> gradients_;
  std::unordered_set<Expr> varied_;
  std::unordered_map<Expr, std::vector<Expr>> terms_;
};

/// Adds to `varied` each floating-point output of `nodes` that a gradient could flow from, back to a varied value.
void propagate_variation(std::span<Node* const> nodes, std::unordered_set<Expr>& varied);

/// The derivative of the loop op: see loop_gradient.cpp.
void differentiate_loop(Backward& backward);

}  // namespace gyre
