#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gyre/data/reader.hpp"

namespace gyre {

/// Examples in memory. `to_tensor` of <gyre/core/armadillo.hpp> gives these shapes from a matrix with a row for each
/// example, and from a cube with such a slice for each step.
struct ExampleTensors {
  /// Numbers `[steps, examples, width]` or `[examples, width]`, or integer tokens `[steps, examples]`.
  Tensor inputs{};
  /// Numbers `[steps, examples, width]`, `[examples, width]` or `[examples]`, with NaN for a missing one. Or integer
  /// labels `[steps, examples]`, `[examples, 1]` or `[examples]`, from 0, with -1 for a missing one.
  Tensor targets{};
  /// Integers `[examples]`, if the sequences differ in length. What lies past a length is ignored.
  std::optional<Tensor> lengths{};
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// Examples with several inputs or targets, each shaped as in `ExampleTensors`. All that have steps have the same ones.
struct NamedExamples {
  /// In the order in which the model takes them.
  NamedTensors inputs{};
  NamedTensors targets{};
  std::optional<Tensor> lengths{};
};

struct DatasetOptions {
  std::int64_t batch_size = 32;
  /// Takes the training examples in a new order in each epoch.
  bool shuffle = true;
  std::uint64_t seed = 1;
};

/// Nothing is scaled. There are as many classes, and tokens, as the largest in either set calls for.
Dataset make_dataset(const ExampleTensors& train, const std::optional<ExampleTensors>& valid = {},
                     const DatasetOptions& options = {});
Dataset make_dataset(const NamedExamples& train, const std::optional<NamedExamples>& valid = {},
                     const DatasetOptions& options = {});

}  // namespace gyre
