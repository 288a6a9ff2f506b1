#pragma once

#include <memory>
#include <span>

#include "compile/flat/flat_program.hpp"

// These give null unless the work is small, has fixed sizes beside a batch, computes in float32, and multiplies by
// constant weights.
namespace gyre {

struct FlatLimits {
  /// The floats in a vector of the processor.
  int lanes;
  std::int64_t max_weights;
};

/// All that `results` need, in the root scope.
std::shared_ptr<const FlatPlan> flatten_graph(std::span<const Expr> results, const FlatLimits& limits);
/// A loop of any number of steps.
std::shared_ptr<const FlatPlan> flatten_loop(const Node& loop, const FlatLimits& limits);

}  // namespace gyre
