#pragma once

#include <random>
#include <string>
#include <vector>

#include "gyre/check/check_layer.hpp"

namespace gyre {

/// Float64 values from -1 to 1.
Tensor random_values(std::mt19937_64& engine, const Sizes& shape);
/// `a + factor * b`, in the type of `a`.
Tensor moved(const Tensor& a, const Tensor& b, double factor);
/// Positions `begin` up to `end` of an axis. Past its end, they hold `fill`.
Tensor part_of(const Tensor& x, int axis, std::int64_t begin, std::int64_t end, double fill = 0);

/// Throws, starting with `what`, unless the two are equal within `tolerance`, relative to the largest value.
void require_close(const Tensor& actual, const Tensor& expected, double tolerance, const std::string& what);

/// One batch for the inputs of a `CheckOptions`.
class Sample {
 public:
  explicit Sample(const CheckOptions& check);

  std::int64_t steps() const { return steps_; }
  const std::vector<std::int32_t>& lengths() const { return lengths_; }
  /// One for each input; numbers are float64.
  std::vector<Tensor>& values() { return values_; }

  Sample chunk(std::int64_t begin, std::int64_t end) const;
  /// One row, cut to its length.
  Sample row(std::int64_t index) const;
  /// With `extra` more steps, and NaN or impossible labels in all the padding.
  Sample spoiled(std::int64_t extra) const;

  /// The inputs, with numbers as `dtype`, and then the lengths if asked.
  std::vector<Tensor> arguments(DType dtype, bool with_lengths) const;

 private:
  void fill_padding(double number, double label);

  std::vector<CheckOptions::Input> inputs_;
  std::int64_t steps_;
  std::vector<std::int32_t> lengths_;
  std::vector<Tensor> values_;
};

}  // namespace gyre
