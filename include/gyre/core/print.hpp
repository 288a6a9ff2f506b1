#pragma once

#include <string>
#include <vector>

#include "gyre/core/expr.hpp"

namespace gyre {

/// All that `results` need, one op to a line, with each loop's body indented. For the graph after the compiler's
/// passes, give `Function::optimized_outputs()`.
std::string to_text(const std::vector<Expr>& results);

/// The same in Graphviz's dot language, with a box around each body.
std::string to_graphviz(const std::vector<Expr>& results);

}  // namespace gyre
