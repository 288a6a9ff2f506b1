#pragma once

#include <cstdint>

#include "gyre/core/layer.hpp"

namespace gyre {

/// The base of an initializer that a config can name.
class InitializerType {
 public:
  using Kind = InitializerType;
  static constexpr const char* kind_name = "initializer";

  virtual ~InitializerType() = default;
  /// As `Initializer`.
  virtual Tensor operator()(const Sizes& shape, std::uint64_t seed) const = 0;
};

// A weight is `[out, in, kernel...]`, and its fans are PyTorch's.
namespace init {

enum class Distribution : std::uint8_t { uniform, normal };

Initializer constant(double value);
Initializer uniform(double low, double high);
Initializer normal(double mean = 0, double deviation = 1);
/// Uniform within 1 / sqrt(`inputs`) of zero, as most of PyTorch's layers start.
Initializer fan_in(std::int64_t inputs);
Initializer xavier(double gain = 1, Distribution distribution = Distribution::uniform);
/// For a rectifier with this slope below zero.
Initializer he(double slope = 0, Distribution distribution = Distribution::normal);
Initializer orthogonal(double gain = 1);
/// For a convolution, the middle of the kernel passes each channel on.
Initializer identity(double gain = 1);
/// These values, such as trained word vectors.
Initializer values(Tensor values);

}  // namespace init

}  // namespace gyre
