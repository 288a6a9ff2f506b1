#pragma once

#include "gyre/layers/shaping.hpp"

namespace gyre {

/// The product of inputs of one width, as for a gate. Beside a sequence, a vector is repeated at each step.
class Multiply final : public detail::ShapingLayer {
 public:
  using ShapingLayer::ShapingLayer;

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;
};

}  // namespace gyre
