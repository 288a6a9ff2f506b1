#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// `activation(x weight^T + bias)` along the last axis.
class Dense final : public Layer {
 public:
  explicit Dense(const Options& options);
  explicit Dense(std::int64_t size) : Dense(Options{{"size", size}}) {}

  void set_size(std::int64_t size) { size_ = size; }
  /// Uses the first parameter of `other`, such as an embedding's table, as the weight. `other` must be called first.
  void tie_to(const Layer& other) { tied_to_ = &other; }

  bool causal() const override { return true; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;
  Expr tied_weight(std::int64_t inputs) const;

  std::optional<std::int64_t> size_;
  std::string activation_;
  bool has_bias_;
  const Layer* tied_to_ = nullptr;
};

/// Adds a learned row.
class Bias final : public Layer {
 public:
  explicit Bias(const Options& options = {}) : Layer(options) {}

  bool causal() const override { return true; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;
};

/// Each unit is the largest of several linear pieces (Goodfellow et al., 2013).
class Maxout final : public Layer {
 public:
  explicit Maxout(const Options& options);

  bool causal() const override { return true; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  std::int64_t size_;
  std::int64_t pieces_;
};

/// A gate chooses between the input and a transform of it (Srivastava et al., 2015).
class Highway final : public Layer {
 public:
  explicit Highway(const Options& options = {});

  bool causal() const override { return true; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  std::string activation_;
  double gate_bias_;
};

}  // namespace gyre
