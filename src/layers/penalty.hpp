#pragma once

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// Passes its input on, and adds `mean(l1 |x| + l2 x²)` to the loss that training minimises.
class ActivityPenalty final : public Layer {
 public:
  explicit ActivityPenalty(const Options& options);

  bool causal() const override { return true; }
  bool has_parameters() const override { return false; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  double l1_;
  double l2_;
};

}  // namespace gyre
