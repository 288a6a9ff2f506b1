#pragma once

#include <span>
#include <vector>

#include "gyre/core/tensor.hpp"
#include "gyre/model/decoding.hpp"

namespace gyre {

/// The hypotheses of each row, best first and without their text. `probabilities` are float32
/// `[steps, batch, classes]` with the blank first. Without `lengths`, every row is full. A row with a number that is
/// not finite gets one empty hypothesis with the score NaN.
std::vector<std::vector<Hypothesis>> ctc_search(const Tensor& probabilities, std::span<const std::int32_t> lengths,
                                                const DecodeOptions& options);

}  // namespace gyre
