#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "gyre/core/layer.hpp"
#include "gyre/core/options.hpp"
#include "gyre/runtime/device.hpp"

namespace gyre {

/// The random data that `check_layer` feeds a layer. By default, one batch of sequences of width 3.
struct CheckOptions {
  struct Input {
    /// After the steps and the batch.
    Sizes shape{3};
    bool per_step = true;
    /// Above zero for labels or tokens, whose `shape` is mostly empty.
    std::int64_t classes = 0;
  };

  std::vector<Input> inputs{Input()};
  /// Whether sequences have lengths. One of them is then empty.
  bool ragged = true;
  std::uint64_t seed = 1;
  /// What is compared with the reference back end.
  Device device{};
  /// Turn it off where a gradient is not the derivative on purpose, as a surrogate gradient is not.
  bool finite_differences = true;
};

using LayerFactory = std::function<std::unique_ptr<Layer>()>;

/// Tests layers that `make` gives, and throws `Error` with the first of these that does not hold:
///
/// - Gradients, of penalties too, agree with finite differences, in float64.
/// - The device agrees with the reference back end.
/// - Padding has no effect, even if it is NaN, and gets no gradient. In testing, a row gives the same on its own.
/// - If the layer is causal, chunks with carried state give what one run does.
/// - A model file gives the same outputs without the layer.
///
/// If what failed holds when all rows are full, the message says that padding is the cause.
void check_layer(const LayerFactory& make, const CheckOptions& options = {});

/// `check_layer<LSTM>({{"size", 4}, {"layers", 2}})`
template <std::derived_from<Layer> T>
void check_layer(const Json& config, const CheckOptions& options = {}) {
  check_layer([&] { return std::make_unique<T>(Options(config)); }, options);
}

}  // namespace gyre
