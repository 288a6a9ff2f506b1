#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "core/loops/loop.hpp"

namespace gyre {

/// The values of a forward body that its gradient must be given, in the order in which they are computed. Whatever else
/// `gradients` use, they compute again from these, from the sequences and from the invariants.
///
/// `gradients` are in the body's own scope, and `seeds` are the parameters that they are linear in.
std::vector<Expr> choose_residuals(const Loop& loop, std::span<const Expr> gradients, std::span<const Expr> seeds);

}  // namespace gyre
