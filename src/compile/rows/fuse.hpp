#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compile/rows/row_plan.hpp"

namespace gyre {

/// One node, or several as a row program.
struct Group {
  const Node* node = nullptr;
  std::optional<RowPlan> block;
};

/// Groups the nodes of a scope into blocks, and gives all in an order in which they can run. Without `fuse`,
/// each block has one node.
std::vector<Group> fuse_nodes(std::span<Node* const> nodes, std::span<const Expr> results, bool fuse);

}  // namespace gyre
