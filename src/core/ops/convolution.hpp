#pragma once

#include <cstdint>
#include <vector>

#include "gyre/core/ops.hpp"

// Convolutions and pools over `[batch, channels, sides...]`, with any number of sides. They are formulas of pads,
// gathers and products, so they have gradients, are saved and exported, and run on every device. The batch and the
// sides may be sizes that are known at run time; channels and kernels are constants.
namespace gyre {

/// How a window moves along one side.
struct WindowSide {
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  /// The padding. A negative constant cuts that many elements off.
  Dim before = 0;
  Dim after = 0;
};

using WindowSides = std::vector<WindowSide>;

/// With `weight` `[out, channels / groups, kernel...]`, gives `[batch, out, windows...]`.
Expr convolution(const Expr& x, const Expr& weight, const WindowSides& sides, std::int64_t groups = 1);
/// With `weight` `[channels, out / groups, kernel...]`. A side of n becomes
/// `(n - 1) stride + (kernel - 1) dilation + 1 - before - after`: here the padding is cut off, and a negative one adds.
Expr transposed_convolution(const Expr& x, const Expr& weight, const WindowSides& sides, std::int64_t groups = 1);

/// The elements of every window, as `[batch, windows..., kernel positions, channels]`, with `fill` for the padding.
Expr sliding_windows(const Expr& x, const Sizes& kernel, const WindowSides& sides, double fill = 0);
/// Over their kernel positions. At a tie the first gets all of the gradient, as in PyTorch.
Expr largest_of_windows(const Expr& windows);
/// Padding never wins.
Expr max_pool(const Expr& x, const Sizes& kernel, const WindowSides& sides);
/// The sum of each window. For a mean that leaves the padding out, divide by that of ones.
Expr sum_pool(const Expr& x, const Sizes& kernel, const WindowSides& sides);

}  // namespace gyre
