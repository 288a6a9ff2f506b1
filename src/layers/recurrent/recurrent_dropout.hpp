#pragma once

#include <vector>

#include "gyre/core/expr.hpp"

namespace gyre {

/// `results` of the current scope, computed again with `state * mask` wherever `state` leads into a matrix product.
/// Masking the state itself would also scale the path by which a gated cell keeps it, once more at every step. Throws
/// if no product sees the state.
std::vector<Expr> with_masked_products(const std::vector<Expr>& results, const Expr& state, const Expr& mask);

}  // namespace gyre
