#pragma once

#include <vector>

#include "core/graph/node.hpp"

namespace gyre {

/// A state of a forward loop that its gradient computes again, so that it is stored only at checkpoints.
struct RecomputedState {
  /// The forward loop's output that is the state before each step.
  const Node* forward;
  std::size_t output;
  /// The backward loop's sequence that reads it, and its output that is the state after the same step.
  const Node* backward;
  std::size_t sequence;
  std::size_t successor;
};

/// Whether a value of so many words for each row is worth recomputing, beside a state of the given size.
inline bool is_large_beside(const Dim& words, std::int64_t state_words) {
  return !words.is_constant() || 4 * words.value() > state_words;
}

/// A computation in a graph of its own.
struct Program {
  Graph graph;
  std::vector<Expr> inputs;
  /// The outputs, and then the new value of each of `updated`.
  std::vector<Expr> results;
  std::vector<Variable> updated;
  /// Set by the last pass, as it points into the graph.
  std::vector<RecomputedState> recomputed;
};

/// Copies what the outputs and updates need out of the user's graph, after checking that the inputs suffice.
Program extract_program(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs, const Updates& updates);

}  // namespace gyre
