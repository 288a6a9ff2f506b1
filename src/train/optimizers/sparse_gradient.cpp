#include "train/optimizers/sparse_gradient.hpp"

#include <algorithm>

#include "core/ops/support.hpp"

namespace gyre {

std::vector<Expr> scattered_rows(const Expr& gradient) {
  std::vector<Expr> additions;
  Expr x = gradient;
  for (; made_by(x, op::scatter_add) && x.node()->attributes.ints[0] == 0; x = x.node()->operands[0]) {
    additions.insert(additions.begin(), {x.node()->operands[1], x.node()->operands[2]});
  }
  return is_filled_with(x, 0) ? additions : std::vector<Expr>();
}

SparseGradient::SparseGradient(std::int64_t rows, std::int64_t width)
    : width_(static_cast<std::size_t>(width)), positions_(static_cast<std::size_t>(rows)) {}

void SparseGradient::clear() {
  for (const std::int64_t index : rows_) positions_[static_cast<std::size_t>(index)] = 0;
  rows_.clear();
  values_.clear();
}

float* SparseGradient::row_to_add_to(std::int64_t index) {
  check_in_range("gather: an index", index, std::ssize(positions_));
  std::size_t& position = positions_[static_cast<std::size_t>(index)];
  if (position == 0) {
    rows_.push_back(index);
    values_.resize(values_.size() + width_);
    position = rows_.size();
  }
  return values_.data() + (position - 1) * width_;
}

std::span<const float> SparseGradient::row(std::int64_t index) const {
  const std::size_t position = positions_[static_cast<std::size_t>(index)];
  return position == 0 ? std::span<const float>() : std::span(values_).subspan((position - 1) * width_, width_);
}

void SparseGradient::add(const Tensor& indices, const Tensor& values) {
  const float* terms = values.values<float>().data();
  for (std::int64_t i = 0; i < indices.size(); ++i, terms += width_) {
    float* sums = row_to_add_to(integer_at(indices, i));
#pragma omp simd
    for (std::size_t column = 0; column < width_; ++column) sums[column] += terms[column];
  }
}

// The ranks agree on the rows that any of them has, and sum only those, which are never more than the table.
void SparseGradient::sum_over(Cluster& cluster) {
  std::vector<std::int64_t> all = cluster.gather(rows_);
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  std::vector<float> own(all.size() * width_);
  for (std::size_t i = 0; i < all.size(); ++i) {
    std::ranges::copy(row(all[i]), own.data() + i * width_);
    positions_[static_cast<std::size_t>(all[i])] = i + 1;
  }
  rows_ = std::move(all);
  values_.resize(own.size());
  cluster.sum(own, values_, /*awaited=*/true);
}

double SparseGradient::sum_of_squares() const {
  double total = 0;
  const float* values = values_.data();
#pragma omp simd reduction(+ : total)
  for (std::size_t i = 0; i < values_.size(); ++i) total += static_cast<double>(values[i]) * values[i];
  return total;
}

std::vector<std::int64_t> SparseGradient::rows_not_zero() const {
  std::vector<std::int64_t> rows;
  std::ranges::copy_if(rows_, std::back_inserter(rows), [&](std::int64_t index) {
    return std::ranges::any_of(row(index), [](float value) { return value != 0; });
  });
  return rows;
}

}  // namespace gyre
