#pragma once

#include <gyre/layers/recurrent.hpp>

/// The coupled oscillators of Rusch and Mishra (2021): each unit has a position and a velocity.
class Oscillator : public gyre::RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto& y = state[0];
    const auto& z = state[velocity_];
    auto next_z = z + dt_ * (tanh(force_(concat(x, y, z))) - y - z);
    return {y + dt_ * next_z, next_z};
  }

  std::size_t velocity_ = add_state("z");
  double dt_ = options().get("dt", 0.1, "The time step.", gyre::above(0));
  Dense& force_ = add<Dense>("force", size());
};
