#pragma once

#include <span>
#include <vector>

#include "runtime/caller.hpp"
#include "train/optimizers/groups.hpp"
#include "train/optimizers/sparse_gradient.hpp"

namespace gyre {

/// The optimizer of one large table, such as an embedding's, whose gradient is sparse. It changes the table and its
/// state where they lie, a block of rows at a time, and visits only the rows that a step can change:
///
///     with `lazy_update`, plain SGD or AdaGrad    those that have a gradient
///     with momentum of any kind                   those that have ever had one
///     with weight decay, unless lazy              all
class TableOptimizer {
 public:
  /// The state has the names and the shapes that `build_optimizer_step` would give it.
  TableOptimizer(const TrainOptions& settings, const Variable& table, double weight_decay, int threads);

  SparseGradient& gradient() { return gradient_; }
  std::span<const Variable> state() const { return std::span(tensors_).subspan(1); }

  /// `norm` is that of the whole model's gradient, and `number` counts this step among those applied, from 1.
  void update(double rate, double norm, double number);

 private:
  /// Ascending.
  const std::vector<std::int64_t>& rows_to_update();
  /// After the state was set from outside, as by a resume.
  void find_rows_with_state();
  void update_block(Caller& block, std::span<float* const> tensors, std::span<const std::int64_t> rows) const;

  /// The table, and then its state.
  std::vector<Variable> tensors_;
  std::vector<float> initial_state_;
  std::int64_t row_count_;
  std::int64_t width_;
  std::int64_t block_rows_;
  bool remembers_rows_;
  int threads_;
  SparseGradient gradient_;

  /// Takes a block of each of `tensors_` and of the gradient, the rate, the norm and the number. Gives the new blocks.
  Function rule_;
  /// One for each thread.
  std::vector<Caller> blocks_;

  std::vector<std::int64_t> rows_;
  /// The sum of the state's versions after the last update.
  std::uint64_t known_version_ = 0;
};

}  // namespace gyre
