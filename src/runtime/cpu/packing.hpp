#pragma once

#include <algorithm>
#include <tuple>

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/slots.hpp"
#include "runtime/estimate.hpp"

namespace gyre::cpu {

/// A product's matrix, packed in the order in which the GEMM kernel reads it: panels of a few vectors' width, each
/// contiguous over the whole depth. The kernel then streams through memory, which suits the prefetcher and the TLB.
///
///   a b c d
///   e f g h    ->    a b e f  c d g h    for panels of two columns
///
/// BLAS packs at every call, which in a loop means at every step. This packs once for each version of the weights.
class PackedWeights {
 public:
  PackedWeights(const ProductWeights& weights, Slots& slots, const ProductKernels& kernels);

  /// Packs again if a tensor that the matrix is made of may have changed, and then adds to `cost`.
  const float* current(int threads, Estimate* cost = nullptr);
  /// The memory, which copies of this object share until they pack again.
  const Tensor& packed() const { return packed_; }
  void adopt(const Tensor& packed);

 private:
  /// As in `ProductWeights::Piece`.
  template <class Number>
  struct Rectangle {
    Number offset, depth_stride, column_stride;
    Number depth_begin, depth, column_begin, columns;
  };

  struct Piece {
    const Slot* source;
    Rectangle<Size> sizes;
    /// The values of `sizes` at the latest packing.
    Rectangle<std::int64_t> rectangle{};
    std::uint64_t stamp = 0;
  };

  struct Range {
    std::int64_t begin, end;
  };

  void pack(int threads);
  void pack_matrix(float* out, std::int64_t depth, std::int64_t columns, int threads) const;
  void pack_int8_matrix(float* out, std::int64_t depth, std::int64_t columns, int threads) const;
  void pack_block(Range lines, Range columns, float* out, std::int64_t depth_stride, std::int64_t column_stride) const;

  const ProductKernels& kernels_;
  Size depth_;
  Size columns_;
  std::int64_t matrices_;
  std::vector<Piece> pieces_;
  Tensor packed_;
  bool is_packed_ = false;
};

inline bool is_constant(const ProductWeights& weights) {
  return std::ranges::all_of(weights.pieces,
                             [](const ProductWeights::Piece& piece) { return made_by(piece.tensor, op::constant); });
}

/// Names a matrix, as given or transposed, the width of its panels, and whether it is int8.
using WeightsKey = std::tuple<std::int64_t, int, bool, std::int64_t, bool>;

inline WeightsKey key_of(const ProductWeights& weights, const ProductKernels& kernels) {
  return {weights.matrix.node()->id, weights.matrix.output(), weights.transposed, kernels.panel_width, weights.is_int8};
}

}  // namespace gyre::cpu
