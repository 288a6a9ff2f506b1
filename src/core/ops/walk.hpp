#pragma once

#include <array>
#include <span>

#include "core/graph/node.hpp"

namespace gyre {

using Strides = std::array<std::int64_t, max_rank>;

/// The strides, in elements, that read a row-major `shape` as one of `rank` axes: 0 wherever it is broadcast.
Strides broadcast_strides(std::span<const std::int64_t> shape, std::size_t rank);

/// Visits a shape in runs along its last axis, keeping an offset into each of up to four strided tensors. Axes that
/// continue one another in all of them are joined, so the runs are as long as can be.
class Walk {
 public:
  Walk(std::span<const std::int64_t> shape, std::initializer_list<Strides> strides);

  bool done() const { return done_; }
  void next();

  std::int64_t length() const { return sizes_[0]; }
  std::int64_t offset(std::size_t tensor) const { return offsets_[tensor]; }
  std::int64_t stride(std::size_t tensor) const { return strides_[0][tensor]; }

 private:
  using PerTensor = std::array<std::int64_t, 4>;

  // From the last axis.
  std::size_t rank_ = 0;
  Strides sizes_{1};
  Strides position_{};
  std::array<PerTensor, max_rank> strides_{};
  PerTensor offsets_{};
  bool done_ = false;
};

/// Copies `shape` elements of `element_size` bytes between two strided tensors.
void copy_strided(std::span<const std::int64_t> shape, std::size_t element_size, std::byte* to,
                  const Strides& to_strides, const std::byte* from, const Strides& from_strides);

}  // namespace gyre
