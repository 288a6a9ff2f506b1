#pragma once

#include <optional>
#include <vector>

#include "core/graph/node.hpp"

// Which nodes a row program can compute, and where their operands then have the rows.
namespace gyre {

/// The axes of a value that its rows lie along.
struct RowRange {
  int first = 0;
  int count = 0;
  /// The value is the same for all rows: these axes have the size 1, and are broadcast.
  bool shared = false;

  bool holds(std::int64_t axis) const { return axis >= first && axis < first + count; }
  /// The position of another axis among those that one row has.
  std::size_t within_row(std::int64_t axis) const { return axis < first ? axis : axis - count; }
  friend auto operator<=>(const RowRange&, const RowRange&) = default;
};

/// What one row holds of a value.
Shape row_shape(Shape shape, RowRange rows);

/// For a node whose result has its rows along `rows`, the same of each operand but a product's weights; nothing unless
/// a row program can compute the node. For a sum over the rows, `rows` is the operand's.
std::optional<std::vector<RowRange>> operand_rows(const Node& node, RowRange rows);

/// Whether the node is elementwise work that every back end has a kernel for.
bool has_row_kernel(const Node& node);
/// Whether the node is a sum of outer products, for one matrix or for each head: the gradient of weights.
bool sums_outer_products(const Node& node);
/// Whether a `batch_matmul` multiplies by weights for each head, and not by matrices of each row's own.
bool has_weights_for_each_head(const Node& node, RowRange rows);
/// Whether the node sums over its rows, so that its result is ready only after all of them.
bool sums_rows(const Node& node, RowRange rows);

/// Whether a tensor's elements can pass through a row program, which holds them as 32-bit words.
inline bool fits_in_words(const Expr& x) {
  return !type_of(x).array && (x.dtype() == float32 || x.dtype() == int32 || x.dtype() == boolean);
}

}  // namespace gyre
