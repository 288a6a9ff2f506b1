#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "core/graph/node.hpp"

namespace gyre::onnx_import {

/// What can be said of a graph's values before it runs.
///
/// ONNX computes shapes with ordinary ops on small tensors of integers, where Gyre wants sizes. So each element of such
/// a tensor is worked out as a `Dim`: `Shape`, `Gather` and `Mul` give `2 * steps`. An element that depends on data
/// becomes a run-time size of its own. A free axis of an input is taken to have at least one element.
class KnownValues {
 public:
  /// The most elements that `dims` follows.
  static constexpr std::int64_t max_elements = 64;

  explicit KnownValues(Graph& graph) : graph_(graph) {}

  /// Null unless constants alone decide it, and it is small enough to compute. Weights are no constants.
  const Tensor* constant(const Expr& x);
  /// As `constant`, but with weights at their present values, and through short loops.
  std::optional<Tensor> fixed_value(const Expr& x);
  /// The elements of a small tensor of integers or booleans.
  Shape dims(const Expr& x);
  static bool has_dims(const Expr& x);
  /// A constant in its place, if it is small and known.
  Expr folded(const Expr& x);

  /// Records that `size` is never negative, such as that of an axis.
  void note_size(const Dim& size);
  bool at_least(const Dim& dim, std::int64_t bound);
  /// Whether `x` is small, and no element of it can be negative.
  bool never_negative(const Expr& x);
  Dim larger(const Dim& a, const Dim& b);
  Dim smaller(const Dim& a, const Dim& b);
  /// 1 if it is below zero, else 0.
  Dim is_negative(const Dim& dim);

 private:
  using Elements = std::optional<Shape>;

  std::optional<Tensor> compute(const Node& node);
  Elements follow(const Node& node);
  Elements follow_layout(const Node& node);
  Elements follow_elementwise(const Node& node);
  std::optional<Dim> element_of(const Node& node, const Shape& operands);
  std::optional<Dim> is_less(const Dim& a, const Dim& b);
  Shape run_time_elements(const Expr& x);

  std::optional<std::int64_t> least(const Dim& dim);
  std::optional<std::int64_t> least_of_atom(const Expr& atom);

  Graph& graph_;
  std::unordered_map<Expr, std::optional<Tensor>> constants_;
  std::unordered_map<Expr, Shape> dims_;
  std::unordered_map<Expr, std::optional<std::int64_t>> least_;
  /// From `note_size`, by their first atom.
  std::unordered_multimap<Expr, Dim> sizes_;
  int depth_ = 0;
  std::int64_t computed_elements_ = 0;
};

/// None if a size is known only at run time.
std::optional<Sizes> constant_sizes(const Shape& shape);

}  // namespace gyre::onnx_import
