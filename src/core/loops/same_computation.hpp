#pragma once

#include <utility>
#include <vector>

#include "core/graph/scope.hpp"

namespace gyre {

using ExprPairs = std::vector<std::pair<Expr, Expr>>;

/// Whether the two values of each pair come from the same ops on the same values, given that the `twins`, which are
/// parameters of `body`, are equal. Values from before the body was opened count as the same only if they are one node.
bool same_computation(const ExprPairs& pairs, const ExprPairs& twins, const Scope& body);

}  // namespace gyre
