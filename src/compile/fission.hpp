#pragma once

#include <functional>
#include <vector>

#include "core/loops/loop.hpp"

namespace gyre {

/// A real loop from a description whose sequences may stand for any values of the old body. Unused ones are dropped.
const Node& rebuild_loop(Graph& graph, Loop description);

/// Loop fission: one loop as two, of which the first hands values to the second as sequences.
struct Fission {
  /// Builds both beside `node`. `is_first` tells of a carry's parameter or an output's value which loop gives it. The
  /// second computes whatever it needs beyond `handed`, and has the stop condition if there is one.
  Fission(const Node& node, const std::function<bool(const Expr&)>& is_first, const std::vector<Expr>& handed,
          bool per_row = false);

  const Node* first = nullptr;
  const Node* second = nullptr;
  /// In the order of the original loop's.
  std::vector<Expr> results;
};

/// The values for which `is_cut` holds and that `results` reach in the body without passing another.
std::vector<Expr> values_at_cut(const Loop& loop, std::vector<Expr> results,
                                const std::function<bool(const Expr&)>& is_cut);

}  // namespace gyre
