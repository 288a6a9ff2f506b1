#pragma once

#include <string>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// A function such as "relu", "gelu" or "tanh". Each has PyTorch's default constants.
class Activation : public Layer {
 public:
  explicit Activation(const std::string& function, const Options& options = {});

  bool causal() const override { return true; }
  bool has_parameters() const override { return false; }

 private:
  Expr compute_tensor(const Expr& x) override { return function_(x); }

  std::function<Expr(const Expr&)> function_;
};

/// Over the last axis.
class Softmax final : public Activation {
 public:
  Softmax() : Activation("softmax") {}
};

/// A rectifier that learns its slope below zero.
class PReLU final : public Layer {
 public:
  explicit PReLU(const Options& options = {});

  bool causal() const override { return true; }

 private:
  Expr compute_tensor(const Expr& x) override;

  double slope_;
  bool per_channel_;
};

}  // namespace gyre
