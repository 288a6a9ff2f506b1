#pragma once

#include <gtest/gtest.h>
#include <limits>

#include <functional>
#include <string>
#include <vector>

#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "support/backends.hpp"

namespace gyre {
struct Loop;
}

namespace gyre::testing {

using Exprs = std::vector<Expr>;
using Tensors = std::vector<Tensor>;

inline Tensor numbers(const std::vector<double>& values) { return Tensor::of(values); }
inline Tensor numbers(const Sizes& shape, const std::vector<double>& values) { return Tensor::of(shape, values); }
inline Tensor integers(const std::vector<std::int32_t>& values) { return Tensor::of(values); }

inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline const auto add = [](const auto& a, const auto& b) { return a + b; };

/// A scalar that depends on each element of the floating `outputs` in a way of its own, and not linearly.
Expr summary(const Exprs& outputs);

/// Compares the first and second derivatives of `summary(outputs)` by the float64 inputs, along random directions,
/// with finite differences. Then expects all those values from each of `others`.
void expect_derivatives(const Exprs& inputs, const Exprs& outputs, const Tensors& arguments,
                        const std::vector<Configuration>& others = configurations());

/// The outputs, and their summary's first and second derivatives by each floating input.
Exprs with_derivatives(const Exprs& inputs, const Exprs& outputs);

/// Expects the reference back end's values from each of `others`, with the same random draws.
void expect_agreement(const Exprs& inputs, const Exprs& outputs, const Tensors& arguments, double tolerance,
                      const std::vector<Configuration>& others = configurations());

/// Expects an error with `words` from a call in every configuration.
void expect_call_error(const Exprs& inputs, const Exprs& outputs, const Tensors& arguments,
                       const std::vector<std::string>& words);

/// GYRE_FIRST_SEED and GYRE_SEEDS in the environment repeat one failure, or search further.
void for_each_seed(unsigned count, void (*check)(unsigned seed));

/// The lines of a file in the source tree.
std::vector<std::string> source_lines(const std::string& path);

/// The loops that `results` need, with those inside them.
std::vector<const Loop*> loops_of(const Exprs& results);

}  // namespace gyre::testing
