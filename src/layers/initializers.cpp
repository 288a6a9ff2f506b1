#include "gyre/layers/initializers.hpp"

#include <cmath>
#include <numbers>
#include <random>

#include "core/messages/message.hpp"
#include "layers/orthonormal.hpp"

namespace gyre {
namespace {

/// From [0, 1). The standard's distributions differ between libraries; its engines do not.
double draw(std::mt19937_64& engine) { return std::ldexp(static_cast<double>(engine() >> 11), -53); }

struct Fans {
  Fans(const char* initializer, const Sizes& shape) {
    if (shape.size() < 2) {
      fail("the initializer ", initializer, " is for matrices, not ", shape, "; use constant, uniform or normal");
    }
    for (std::size_t axis = 2; axis < shape.size(); ++axis) kernel *= shape[axis];
    in = shape[1] * kernel;
    out = shape[0] * kernel;
  }

  std::int64_t kernel = 1;
  std::int64_t in = 0;
  std::int64_t out = 0;
};

Initializer with_variance(double variance, init::Distribution distribution) {
  if (distribution == init::Distribution::normal) return init::normal(0, std::sqrt(variance));
  return init::uniform(-std::sqrt(3 * variance), std::sqrt(3 * variance));
}

}  // namespace

Initializer init::constant(double value) {
  return [=](const Sizes& shape, std::uint64_t /*seed*/) { return Tensor::full(float64, shape, value); };
}

Initializer init::uniform(double low, double high) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    std::mt19937_64 engine(seed);
    Tensor result = Tensor::zeros(float64, shape);
    for (double& value : result.mutable_values<double>()) value = low + (high - low) * draw(engine);
    return result;
  };
}

Initializer init::normal(double mean, double deviation) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    std::mt19937_64 engine(seed);
    Tensor result = Tensor::zeros(float64, shape);
    for (double& value : result.mutable_values<double>()) {
      const double radius = std::sqrt(-2 * std::log(1 - draw(engine)));
      value = mean + deviation * radius * std::cos(2 * std::numbers::pi * draw(engine));
    }
    return result;
  };
}

Initializer init::fan_in(std::int64_t inputs) {
  const double bound = inputs > 0 ? 1 / std::sqrt(static_cast<double>(inputs)) : 0;
  return uniform(-bound, bound);
}

Initializer init::xavier(double gain, Distribution distribution) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    const Fans fans("xavier", shape);
    return with_variance(2 * gain * gain / static_cast<double>(fans.in + fans.out), distribution)(shape, seed);
  };
}

Initializer init::he(double slope, Distribution distribution) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    const Fans fans("he", shape);
    return with_variance(2 / (1 + slope * slope) / static_cast<double>(fans.in), distribution)(shape, seed);
  };
}

Initializer init::orthogonal(double gain) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    const Fans fans("orthogonal", shape);
    Tensor result = orthonormal(normal()({shape[0], fans.in}, seed));
    for (double& value : result.mutable_values<double>()) value *= gain;
    return result.reshaped(shape);
  };
}

Initializer init::identity(double gain) {
  return [=](const Sizes& shape, std::uint64_t /*seed*/) {
    const Fans fans("identity", shape);
    std::int64_t middle = 0;
    for (std::size_t axis = 2; axis < shape.size(); ++axis) middle = middle * shape[axis] + shape[axis] / 2;
    Tensor result = Tensor::zeros(float64, shape);
    const std::span<double> elements = result.mutable_values<double>();
    for (std::int64_t i = 0; i < std::min(shape[0], shape[1]); ++i) {
      elements[static_cast<std::size_t>(i * (fans.in + fans.kernel) + middle)] = gain;
    }
    return result;
  };
}

Initializer init::values(Tensor values) {
  return [values = std::move(values)](const Sizes& /*shape*/, std::uint64_t /*seed*/) { return values; };
}

}  // namespace gyre
