#pragma once

#include <span>

#include "core/graph/op.hpp"

// A flat program is compiled for a batch of one. It may take the rows of a larger batch one by one if no row can tell
// that there are others.
namespace gyre {

/// The axis of `x` whose size is `batch`, or `rows_shared`. It is `rows_mixed` if the shape has the batch in any other
/// way.
RowAxis batch_axis_of(const Expr& x, const Expr& batch);

/// Whether each of `nodes`, and each node in their loops, computes a row from that row alone, and the same for any
/// number of rows.
bool keeps_rows_apart(std::span<const Node* const> nodes, const Expr& batch);

}  // namespace gyre
