#pragma once

#include <span>

#include "compile/rows/row_lowering.hpp"

namespace gyre {

struct BlockMember {
  const Node* node;
  /// Which of its leading axes are the rows.
  RowRange rows;
};

/// Nodes with the same number of rows as one row program that gives `results`.
RowPlan lower_block(std::span<const BlockMember> members, const Dim& rows, std::span<const Expr> results);

}  // namespace gyre
