#pragma once

#include <vector>

#include "gyre/core/expr.hpp"

// Runs a graph that was built for one example on each row of a batch. `rows` has a value `[batch, ...]` for each of
// `inputs`, and so has the result for each of `outputs`. The graph is in the root scope, and is copied to the current.
namespace gyre::onnx_import {

/// As a loop over the rows.
std::vector<Expr> for_each_row(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                               const std::vector<Expr>& rows);

/// With a first axis added to each op, so that products take all rows at once and the graph's own loops stay outermost.
/// Throws if rows could differ in their sizes or their number of steps, or a value would have too many axes.
std::vector<Expr> for_all_rows(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                               const std::vector<Expr>& rows);

/// `for_all_rows` if that can be done, and else `for_each_row`.
std::vector<Expr> for_rows(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                           const std::vector<Expr>& rows);

}  // namespace gyre::onnx_import
