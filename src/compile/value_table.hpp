#pragma once

#include <memory_resource>
#include <unordered_map>

#include "core/graph/node.hpp"

namespace gyre {

/// Whether two nodes' attributes are equal, their sizes and bodies aside.
bool same_settings(const Attributes& a, const Attributes& b);

/// Value numbering, for common subexpression elimination: finds an equal node that has been built already.
class ValueTable {
 public:
  /// Undefined unless there is such a node that `scope` can see.
  Expr find(const Op& op, std::span<const Expr> operands, const Attributes& attributes, const Scope* scope) const;
  void add(const Node& node);

 private:
  /// Apart from the nodes, for the same reason as a `Rewriter`'s.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_multimap<std::size_t, const Node*> nodes_{&memory_};
};

}  // namespace gyre
