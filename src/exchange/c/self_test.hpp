#pragma once

#include "exchange/c/function.hpp"

namespace gyre::c {

/// A block of C that returns 1 unless the step function, or else the window function, gives what `gyre predict` does.
/// Adds the size of its tables to `bytes`.
std::string write_self_test(const SavedModel& model, const FunctionBody& function, bool is_step, std::int64_t& bytes);

}  // namespace gyre::c
