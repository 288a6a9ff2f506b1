#pragma once

#include <vector>

#include "gyre/core/graph.hpp"

namespace gyre {

/// What one `add_penalty` gives on the training side, as scalars. Sums and counts add up over batches.
struct PenaltyTerm {
  Expr sum;
  Expr count;

  /// Zero if nothing was counted.
  Expr mean() const;
};

std::vector<PenaltyTerm> penalty_terms(Graph& graph);

}  // namespace gyre
