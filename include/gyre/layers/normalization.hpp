#pragma once

#include <optional>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// Standardises each row along the last axis, and applies a gain and a bias.
class LayerNorm final : public Layer {
 public:
  explicit LayerNorm(const Options& options = {});

  bool causal() const override { return true; }

 private:
  Expr compute_tensor(const Expr& x) override;

  double epsilon_;
};

/// Standardises each channel: in training over the real steps of the batch, and in testing or when frozen by running
/// statistics. In a loop, each step has its own mean and variance, of the rows that have not finished.
class BatchNorm final : public Layer {
 public:
  explicit BatchNorm(const Options& options = {});

  bool causal() const override { return true; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  double epsilon_;
  double momentum_;
  std::optional<int> axis_;
};

}  // namespace gyre
