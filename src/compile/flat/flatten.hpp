#pragma once

#include <memory>
#include <span>

#include "compile/flat/flat_program.hpp"

// These give null unless the work is small, has fixed sizes, computes in float32, and multiplies by constant weights.
// `lanes` is the floats in a vector of the processor.
namespace gyre {

/// All that `results` need, in the root scope.
std::shared_ptr<const FlatPlan> flatten_graph(std::span<const Expr> results, int lanes);
/// A loop of any number of steps.
std::shared_ptr<const FlatPlan> flatten_loop(const Node& loop, int lanes);

}  // namespace gyre
