#pragma once

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// In training, zeroes each element with probability `rate` and scales the others up. The test tensor is unchanged.
NeuralVariable dropout(const NeuralVariable& x, double rate);

class Dropout final : public Layer {
 public:
  explicit Dropout(const Options& options = {});
  explicit Dropout(double rate) : Dropout(Options{{"rate", rate}}) {}

  bool causal() const override { return true; }
  bool has_parameters() const override { return false; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override { return dropout(x, rate_); }

  double rate_;
};

}  // namespace gyre
