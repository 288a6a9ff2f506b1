#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "gyre/runtime/function.hpp"

namespace gyre::testing {

struct Configuration {
  std::string name;
  CompileOptions options;
};

/// The CPU, unless the environment has GYRE_TEST_DEVICE=cuda.
inline Device tested_device() {
  const char* name = std::getenv("GYRE_TEST_DEVICE");
  return name != nullptr && std::string(name) == "cuda" ? Device::cuda() : Device::cpu();
}

/// Every way to run a graph; all must give the same values.
inline std::vector<Configuration> configurations() {
  return {{"reference", {.device = Device::reference()}},
          {"the device", {.device = tested_device(), .threads = 2}},
          {"the device without passes", {.device = tested_device(), .threads = 1, .passes = Passes::none()}}};
}

/// Equal shapes, and elements within `tolerance`, which is relative for those above 1.
inline ::testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << "the shapes differ: " << actual << " and " << expected;
  }
  const std::vector<double> a = actual.to_vector<double>();
  const std::vector<double> b = expected.to_vector<double>();
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (!std::isfinite(b[i]) || !(std::abs(a[i] - b[i]) <= tolerance * std::max(1.0, std::abs(b[i])))) {
      return ::testing::AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
    }
  }
  return ::testing::AssertionSuccess();
}

inline Tensor random_tensor(std::mt19937& random, DType dtype, const Sizes& shape, double low = -1, double high = 1) {
  Tensor result = Tensor::zeros(float64, shape);
  std::uniform_real_distribution<double> distribution(low, high);
  for (double& value : result.mutable_values<double>()) value = distribution(random);
  return result.cast(dtype);
}

/// Expects `outputs` to be `expected` in every configuration.
inline void expect_values(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                          const std::vector<Tensor>& arguments, const std::vector<Tensor>& expected,
                          double tolerance = 1e-5) {
  for (const Configuration& configuration : configurations()) {
    const std::vector<Tensor> actual = compile(inputs, outputs, configuration.options).call(arguments);
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(close(actual[i], expected[i], tolerance)) << "output " << i << " on " << configuration.name;
    }
  }
}

/// Expects `action` to throw a `gyre::Error` whose message holds each of `words`.
template <class Action>
void expect_error(const Action& action, const std::vector<std::string>& words) {
  try {
    action();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    const std::string text = error.what();
    for (const std::string& word : words)
      EXPECT_NE(text.find(word), std::string::npos) << word << " is not in: " << text;
  }
}

}  // namespace gyre::testing
