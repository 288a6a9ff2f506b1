#include "gyre/layers/dropout.hpp"

#include <cmath>

#include "core/messages/message.hpp"
#include "layers/common.hpp"

namespace gyre {

NeuralVariable dropout(const NeuralVariable& x, double rate) {
  if (std::isnan(rate) || rate < 0 || rate >= 1) fail("dropout: the rate must be at least 0 and below 1, not ", rate);
  if (rate == 0) return x;
  return NeuralVariable(select(uniform_like(x) < rate, 0, x.train() * (1 / (1 - rate))), x.test(), x.lengths());
}

Dropout::Dropout(const Options& options)
    : Layer(options), rate_(options.get("rate", 0.5, "The share of elements that training zeroes.", fraction())) {}

}  // namespace gyre
