#pragma once

#include "core/loops/loop.hpp"

// Keeps a model file from asking for endless memory or time. A size that is known only at run time counts as 1.
namespace gyre {

void require_modest_size(const Expr& value);

/// `outer_steps` times the loop's own, where that number is fixed. Throws if that is too many.
double nested_steps(const Loop& loop, double outer_steps);

/// Makes a loop that only its condition would end throw after a million steps. Its scope must still be open.
void guard_against_endless(Loop& loop);

}  // namespace gyre
