#pragma once

#include "compile/schedule.hpp"
#include "cuda/execution.hpp"

namespace gyre::cuda {

/// Throws if an op that `results` need has no form on the GPU.
void require_kernels(std::span<const Expr> results, const Scope* scope);

/// For a step that is one op with a plain evaluation.
void run_node(Execution& execution, const Step& step);

/// Lengthens the first axis to at least `rows`, with zeros, doubling the memory when it runs out. Nothing else may hold
/// the memory.
void grow(Execution& execution, Value& value, std::int64_t rows);

}  // namespace gyre::cuda
