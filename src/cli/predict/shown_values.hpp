#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gyre/data/reader.hpp"
#include "gyre/layers/registry.hpp"
#include "gyre/model/decoding.hpp"
#include "model/compile_model.hpp"

namespace gyre {

/// Numbers of this shape, with the digits of `dtype`.
Json nested_lists(std::span<const double> values, std::span<const std::int64_t> shape, DType dtype);

/// One value that `--show` asks for, on a batch.
struct ShownTensor {
  /// In a line of JSON, or a table's header.
  std::string key;
  bool per_step = false;
  /// Whether its axes after the batch are the same in every batch.
  bool has_fixed_shape = true;
  Tensor values;
  /// Empty if every row is full.
  std::vector<std::int64_t> lengths;

  std::int64_t steps(std::int64_t row) const;
  /// The numbers for one step of one example.
  std::int64_t width() const;
  /// Without steps, the same for any `step`.
  std::span<const float> item(std::int64_t row, std::int64_t step) const;
  Json of_example(std::int64_t row) const;
};

/// What `predict --show` adds to the results. It runs apart from the prediction, which it cannot change.
class ShownValues {
 public:
  /// Shows nothing.
  ShownValues() = default;
  /// Throws `InputError` for a name that the model lacks. `source` is its path, for messages.
  ShownValues(SavedModel model, const std::string& source, const std::vector<std::string>& names,
              const Registry& registry, const Hardware& hardware);

  bool empty() const { return wanted_.empty(); }

  /// A decoder's values are those of the steps that write the first of each row's `hypotheses`.
  std::vector<ShownTensor> of_batch(Batch batch, const std::vector<std::vector<Hypothesis>>& hypotheses = {}) const;

 private:
  std::string source_;
  /// Without their values.
  std::vector<ShownTensor> wanted_;
  /// Its outputs are named by their positions in `wanted_`. After those come the model's own, with `original_`.
  Predictor predictor_;
  /// Where the layers were built again from the config: the file's own graph, with which they must agree.
  std::optional<Predictor> original_;
  /// With a decoder, its target is the last input.
  Signature signature_;
  bool has_decoder_ = false;
};

}  // namespace gyre
