#pragma once

#include <algorithm>
#include <tuple>

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/slots.hpp"

namespace gyre::cpu {

/// A product's matrix in the order in which its kernel reads it. BLAS would do this copy again at every step.
class PackedWeights {
 public:
  PackedWeights(const Weights& weights, Slots& slots, const ProductKernels& kernels);

  /// Packs again if a tensor that the matrix is made of may have changed.
  const float* current(int threads);
  /// The memory, which copies of this object share until they pack again.
  const Tensor& packed() const { return packed_; }
  void adopt(const Tensor& packed);

 private:
  struct Piece {
    const Slot* source;
    /// The fields of `Weights::Piece`, in order.
    Extents layout;
    std::span<const std::int64_t> at;
    std::uint64_t stamp = 0;
  };

  void pack(int threads);
  void pack_columns(std::int64_t begin, std::int64_t end, float* out, std::int64_t depth_stride,
                    std::int64_t column_stride) const;

  const ProductKernels& kernels_;
  Size depth_;
  Size columns_;
  std::vector<Piece> pieces_;
  Tensor packed_;
  bool is_packed_ = false;
};

inline bool is_constant(const Weights& weights) {
  return std::ranges::all_of(weights.pieces,
                             [](const Weights::Piece& piece) { return made_by(piece.tensor, op::constant); });
}

/// Names a matrix, as given or transposed.
using WeightsKey = std::tuple<std::int64_t, int, bool>;

inline WeightsKey key_of(const Weights& weights) {
  return {weights.matrix.node()->id, weights.matrix.output(), weights.transposed};
}

}  // namespace gyre::cpu
