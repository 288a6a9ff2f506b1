#pragma once

#include <vector>

#include "gyre/core/ops.hpp"
#include "gyre/core/options.hpp"

// For predictions that are a block of all columns for each quantile.
namespace gyre {

/// The option "quantiles".
std::vector<double> read_quantiles(const Options& options, const char* help);

/// The position of the level that is nearest to 0.5.
std::size_t nearest_to_median(const std::vector<double>& levels);

/// Gives each column's lowest value to the lowest level, and so on. That never raises the pinball loss.
Expr uncrossed(const Expr& prediction, const std::vector<double>& levels);

/// Multiplies each quantile's distance from the median by its element of `factors`.
Expr stretched(const Expr& prediction, const std::vector<double>& levels, const Expr& factors);

}  // namespace gyre
