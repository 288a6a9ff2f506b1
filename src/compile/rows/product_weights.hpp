#pragma once

#include <vector>

#include "core/graph/node.hpp"

namespace gyre {

/// The right-hand matrix of a product, [depth, columns], where depth is a GEMM's K. It is given as rectangles of
/// tensors, so that slices and concatenations are never copied.
struct ProductWeights {
  struct Piece {
    Expr tensor;
    /// Where the rectangle lies in `tensor`.
    Dim offset, depth_stride, column_stride;
    /// Where it lies in the matrix.
    Dim depth_begin, depth, column_begin, columns;
  };

  Expr matrix;
  bool transposed = false;
  Dim depth;
  Dim columns;
  std::vector<Piece> pieces;
  /// With several, such as one for each head, they follow one another in the only piece's tensor, and go with the
  /// outer axis of the product's views.
  std::int64_t matrices = 1;
  /// See core/ops/int8.hpp.
  bool is_int8 = false;
};

/// Of a `matmul`, or of a `batch_matmul` with a constant number of matrices.
ProductWeights weights_of(const Node& product);

}  // namespace gyre
