#pragma once

#include <span>
#include <vector>

#include "gyre/core/graph.hpp"
#include "train/loop/cluster.hpp"

namespace gyre {

/// If a gradient only adds to some rows of a table, as that of `gather` does: the indices and the values of each
/// addition in turn. Otherwise empty.
std::vector<Expr> scattered_rows(const Expr& gradient);

/// A float32 table's gradient, as the rows that have one. Only the constructor's cost grows with the table.
class SparseGradient {
 public:
  SparseGradient(std::int64_t rows, std::int64_t width);

  void clear();
  /// As `scatter_add` along the first axis.
  void add(const Tensor& indices, const Tensor& values);
  /// Leaves the same rows and the same bits on every rank.
  void sum_over(Cluster& cluster);

  double sum_of_squares() const;
  /// In no order.
  std::vector<std::int64_t> rows_not_zero() const;
  /// Empty for a row that nothing was added to.
  std::span<const float> row(std::int64_t index) const;

 private:
  /// Starts as zeros.
  float* row_to_add_to(std::int64_t index);

  std::size_t width_;
  std::vector<std::int64_t> rows_;
  std::vector<float> values_;
  /// For each row of the table, one more than its position in `rows_`, or 0.
  std::vector<std::size_t> positions_;
};

}  // namespace gyre
