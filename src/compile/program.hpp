#pragma once

#include <vector>

#include "core/graph/node.hpp"

namespace gyre {

/// A computation in a graph of its own.
struct Program {
  Graph graph;
  std::vector<Expr> inputs;
  /// The outputs, and then the new value of each of `updated`.
  std::vector<Expr> results;
  std::vector<Variable> updated;
};

/// Copies what the outputs and updates need out of the user's graph, after checking that the inputs suffice.
Program extract_program(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs, const Updates& updates);

}  // namespace gyre
