#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "core/graph/node.hpp"

namespace gyre {

using Bindings = std::unordered_map<Expr, Tensor>;

/// Binds an input, or a parameter standing for one, and the named sizes that its shape decides. Throws if the value
/// disagrees with the type or with the sizes that are already bound.
void bind_input(const Expr& input, const Tensor& value, Bindings& bindings);

/// Computes values by each op's reference kernel. A variable that is not bound gives its present value. With
/// `check_nan`, throws at the first op that gives NaN.
std::vector<Tensor> evaluate(std::span<const Expr> results, Bindings bindings, bool check_nan = false);

/// A variable's value for a call in which it has `shape`. Reading the random state advances it.
Tensor read_variable(const Variable& variable, std::span<const std::int64_t> shape);

/// Throws unless `steps` and the lengths, if any, are in range.
void check_steps(const Loop& loop, std::int64_t steps, const Tensor* lengths);

}  // namespace gyre
