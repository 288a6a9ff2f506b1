#pragma once

#include <gyre/layers/recurrent.hpp>

/// The minimal gated unit of Zhou et al. (2016).
class MinimalGated : public gyre::RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto& h = state[0];
    auto f = sigmoid(forget_(concat(x, h)));
    return {(1 - f) * h + f * tanh(candidate_(concat(x, f * h)))};
  }

  Dense& forget_ = add<Dense>("forget", size());
  Dense& candidate_ = add<Dense>("candidate", size());
};
