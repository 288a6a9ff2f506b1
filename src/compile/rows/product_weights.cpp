#include "compile/rows/product_weights.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/ops/int8.hpp"

namespace gyre {
namespace {

/// Describes `matrix` as rectangles of the tensors that it is sliced, transposed or concatenated from. `window` is the
/// part of the weights to fill, and `depth_from` and `column_from` are where that part begins in `matrix`.
void add_pieces(ProductWeights& weights, const Expr& matrix, bool transposed, const ProductWeights::Piece& window,
                Dim depth_from, Dim column_from) {
  const Node& node = *matrix.node();
  const auto has_fixed_shape = [](const Expr& x) { return std::ranges::all_of(x.shape(), &Dim::is_constant); };
  const bool is_constant =
      matrix.rank() == 2 && has_fixed_shape(matrix) && std::ranges::all_of(node.operands, has_fixed_shape);
  const bool along_depth = !node.attributes.ints.empty() && (node.attributes.ints[0] == 0) != transposed;
  Dim& from = along_depth ? depth_from : column_from;
  // Only a leaf is sure to exist as a tensor; anything else may live inside a block.
  const auto is_shallow = [&](const Expr& x) {
    const bool is_part = made_by(x, op::slice) && !can_fail(*x.node());
    const Expr& whole = is_part ? x.node()->operands[0] : x;
    return whole.node()->operands.empty() && has_fixed_shape(whole);
  };
  if (is_constant && node.op == &op::transpose && node.attributes.ints[0] == 1 && is_shallow(node.operands[0])) {
    return add_pieces(weights, node.operands[0], !transposed, window, depth_from, column_from);
  }
  if (is_constant && node.op == &op::slice && !can_fail(node) && is_shallow(node.operands[0])) {
    from = from + node.attributes.dims[0];
    return add_pieces(weights, node.operands[0], transposed, window, depth_from, column_from);
  }
  if (is_constant && node.op == &op::concat && std::ranges::all_of(node.operands, is_shallow)) {
    ProductWeights::Piece part = window;
    for (const Expr& operand : node.operands) {
      Dim& size = along_depth ? part.depth : part.columns;
      size = operand.shape(static_cast<int>(node.attributes.ints[0]));
      add_pieces(weights, operand, transposed, part, 0, 0);
      Dim& begin = along_depth ? part.depth_begin : part.column_begin;
      begin = begin + size;
    }
    return;
  }
  ProductWeights::Piece piece = window;
  piece.tensor = matrix;
  piece.depth_stride = transposed ? 1 : matrix.shape(-1);
  piece.column_stride = transposed ? matrix.shape(-1) : 1;
  piece.offset = depth_from * piece.depth_stride + column_from * piece.column_stride;
  weights.pieces.push_back(piece);
}

}  // namespace

ProductWeights weights_of(const Node& product) {
  const Expr& matrix = product.operands[1];
  ProductWeights weights{matrix, product.attributes.ints.back() != 0, product.operands[0].shape(-1),
                         product.output().shape(-1)};
  weights.matrices = element_count({matrix.shape().begin(), matrix.shape().end() - 2}).value();
  weights.is_int8 = is_int8(product);
  add_pieces(weights, matrix, weights.transposed, {.depth = weights.depth, .columns = weights.columns}, 0, 0);
  return weights;
}

}  // namespace gyre
