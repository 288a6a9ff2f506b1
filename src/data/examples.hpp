#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/storage/archive.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// Independent examples. The fields that have steps share one axis, unless a column has its own.
struct Examples {
  /// One field's values, example after example, in the vector that suits it.
  struct Column {
    Field field;
    bool is_target = false;
    LargeVector<float> numbers;
    LargeVector<std::int32_t> labels;
    /// If not empty, replaces the examples' `first_steps`.
    LargeVector<std::int64_t> first_steps;
    /// Whether `exact` holds the numbers, and batches are float64.
    bool is_float64 = false;
    LargeVector<double> exact;

    void add_number(double value) {
      if (is_float64) {
        exact.push_back(value);
      } else {
        numbers.push_back(static_cast<float>(value));
      }
    }
    /// Moves `exact` to `numbers`.
    void narrow();
    /// The elements of one step, or of one example if it has no steps.
    std::int64_t row_size() const;
  };

  Examples() = default;
  Examples(const Signature& signature, Reader::Purpose purpose);

  std::int64_t size() const { return std::ssize(first_steps) - 1; }
  /// Call it once each column has the example's values.
  void end_example(std::int64_t steps) { first_steps.push_back(first_steps.back() + steps); }

  std::vector<Column> columns;
  /// For each example and for the end, the number of steps before it.
  LargeVector<std::int64_t> first_steps = {0};
  /// Where each example is from, such as "clips.tsv:12". May be empty.
  std::vector<std::string> locations;
};

void transfer(Archive& archive, Examples::Column& column);
void transfer(Archive& archive, Examples& examples);

/// With all fields of numbers as float64, to read the examples that `fit_scaler` then takes.
Signature with_all_float64(Signature signature);

/// Fits one of the signature's fields to its column. A float64 column stays so, and is listed so, only if it needs to.
void fit_scaler(Signature& signature, Field& field, Examples::Column& column, const std::string& method,
                bool allows_float64, const DataContext& context);

/// A split that can name its examples.
class NamedSplit : public Split {
 public:
  /// Of one row of `batch(epoch, index)`. Empty if it is not known.
  virtual std::string location(std::int64_t epoch, std::int64_t index, std::int64_t row) const = 0;
};

/// Batches padded to their longest example. With a seed, the order is new in each epoch.
std::shared_ptr<const Split> batched(Examples examples, std::int64_t batch_size,
                                     std::optional<std::uint64_t> shuffle_seed = {});

/// The options "batch_size" and "bucket", for examples that differ in length.
class LengthBatching {
 public:
  explicit LengthBatching(const Options& options);

  std::shared_ptr<const Split> shuffled(Examples examples, std::uint64_t seed) const;
  std::shared_ptr<const Split> in_order(Examples examples) const { return batched(std::move(examples), batch_size_); }

 private:
  std::int64_t batch_size_;
  std::int64_t bucket_;
};

/// Reads the option "batch_size".
std::int64_t batch_size_option(const Options& options, std::string_view help = "The examples in a batch.");

}  // namespace gyre
