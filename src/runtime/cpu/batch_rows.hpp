#pragma once

#include <span>
#include <vector>

#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {

/// Shares the rows of a loop among threads, and lays out the loop's private tensors.
///
/// Those hold all the steps of one thread's rows together, so that no two threads touch the same pages. Every loop
/// with these rows must find the same layout, so it is the one for all the threads, however many this loop is worth.
class BatchRows {
 public:
  void arrange(std::int64_t rows, std::int64_t steps, const Tensor* lengths, int parts, int threads);

  /// Longest first. With equal lengths, they are consecutive.
  std::span<const std::int64_t> rows_of(int part) const;
  const std::int64_t* lengths() const { return lengths_.data(); }
  const PrivatePlace* places() const { return places_.data(); }
  bool is_ragged() const { return is_ragged_; }
  /// Whether the rows of a part lie side by side in private tensors.
  bool has_own_places() const { return has_own_places_; }

 private:
  void deal(std::size_t parts);

  std::vector<std::int64_t> lengths_;
  std::vector<std::int64_t> by_length_;
  std::vector<std::int64_t> dealt_;
  std::vector<PrivatePlace> places_;
  std::size_t parts_ = 1;
  bool is_ragged_ = false;
  bool has_own_places_ = false;
};

}  // namespace gyre::cpu
