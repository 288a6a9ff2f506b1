#pragma once

#include <vector>

#include "core/graph/node.hpp"

namespace gyre {

/// The results of a loop that takes `steps` steps and has no stop condition, from that many copies of its body. They
/// are built beside the loop, in its own graph.
std::vector<Expr> unrolled(const Node& node, std::int64_t steps);

}  // namespace gyre
