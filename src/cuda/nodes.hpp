#pragma once

#include "compile/schedule.hpp"
#include "cuda/execution.hpp"

namespace gyre::cuda {

/// Throws if an op that `results` need has no form on the GPU.
void require_kernels(std::span<const Expr> results, const Scope* scope);

/// For an item that is one op, other than a loop or a variable.
void run_node(Execution& execution, const ScheduleItem& item);

/// Lengthens the first axis to at least `rows`, with zeros, doubling the memory when it runs out. Nothing else may hold
/// the memory.
void grow(Execution& execution, Value& value, std::int64_t rows);

}  // namespace gyre::cuda
