#pragma once

#include <cstdint>
#include <vector>

#include "gyre/core/neural_variable.hpp"

namespace gyre {

/// For a matrix that stacks `gates` blocks of rows: starts each block by itself.
Initializer gate_by_gate(const Initializer& initializer, std::int64_t gates);
/// For a parameter whose first axis is the heads: starts each head's part by itself.
Initializer head_by_head(const Initializer& initializer);

/// Starts anew the columns of weights that multiply `state`, or what is made of it without another product, on the way
/// to a step's `results`. Each `size` rows are a gate. The graph's first `earlier_variables` are left as they are.
void initialize_recurrent_weights(const std::vector<Expr>& results, const std::vector<NeuralVariable>& state,
                                  std::size_t earlier_variables, const Initializer& initializer, std::int64_t size);

}  // namespace gyre
