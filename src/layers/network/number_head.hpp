#pragma once

#include "core/signature/series_details.hpp"
#include "layers/network/network.hpp"
#include "layers/windows.hpp"

// The way of numbers from the data's units to the network's, and back.
namespace gyre {

/// Applies an input's transform and scaler. `lengths` may be undefined.
Expr network_input(const Signature& signature, const Field& field, const Expr& raw, const Expr& lengths);

/// For each example and column of a forecast's target: the mean absolute change of that column over a season, within
/// the window. `input` is the first input, in the network's units. Throws unless that holds the targets' past.
Expr seasonal_change(const Signature& signature, const NeuralVariable& input);

/// What a config adds to the plain comparison of an output with its target.
struct HeadOptions {
  TransformDetails transform{};
  /// If defined, the loss sees the output and the target in these units, `[batch, columns]`.
  Expr unit{};
  /// If the output is that of a `window_norm`.
  const WindowNorm::Parts* window = nullptr;
  /// If defined, a factor for each of `levels`, on that quantile's distance from the median.
  Expr calibration{};
  std::vector<double> levels{};
};

/// Sets the loss and the predictions of a head that has its output.
void compare_numbers(Head& head, const Loss& loss, const Field& field, const Expr& raw_target,
                     const HeadOptions& options);

}  // namespace gyre
