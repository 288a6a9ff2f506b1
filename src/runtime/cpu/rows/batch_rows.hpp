#pragma once

#include <span>
#include <vector>

#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {

/// Shares the rows of a loop among threads, and lays out the loop's private tensors.
///
/// Ragged rows are sorted by length and distributed round-robin, so that each part, or thread's share, has about the
/// same work. A private tensor is [part, step, row of the part] instead of [step, row], so that each thread streams
/// through its own pages, and shares no cache lines with another. Every loop with these rows must find the same layout,
/// so it is the one for all the threads, however many this loop uses.
class BatchRows {
 public:
  void arrange(std::int64_t rows, std::int64_t steps, const Tensor* lengths, int parts, int threads);

  /// Longest first. With equal lengths, they are consecutive.
  std::span<const std::int64_t> rows_of(int part) const;
  const std::int64_t* lengths() const { return lengths_.data(); }
  const PrivateRow* private_rows() const { return private_rows_.data(); }
  bool is_ragged() const { return is_ragged_; }
  /// Whether the rows of a part lie side by side in private tensors.
  bool has_contiguous_parts() const { return has_contiguous_parts_; }

 private:
  void distribute(std::size_t parts);

  std::vector<std::int64_t> lengths_;
  std::vector<std::int64_t> by_length_;
  std::vector<std::int64_t> distributed_;
  std::vector<PrivateRow> private_rows_;
  std::size_t parts_ = 1;
  bool is_ragged_ = false;
  bool has_contiguous_parts_ = false;
};

}  // namespace gyre::cpu
