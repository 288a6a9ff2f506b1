// De et al., "Griffin: Mixing Gated Linear Recurrences with Local Attention". The weights are those of
// `RecurrentGemmaRglru` in `transformers`.
#include <cmath>

#include "layers/zoo/common.hpp"

namespace gyre::zoo {

RGLRU::RGLRU(const Options& options) : ZooCell(options), heads_(read_heads(options, size())) { add_state("begun", 1); }

/// Each head's part of the gate sees only its own part of `x`.
NeuralVariable RGLRU::gate(const std::string& name, const NeuralVariable& x) {
  const std::int64_t width = size() / heads_;
  const Expr blocks = Layer::weight(name + "_weight", {heads_, width, width}, init::fan_in(width));
  const Expr biases = Layer::bias(name + "_bias", {heads_, width}, init::constant(0));
  return sigmoid(join_heads(linear(split_heads(x, heads_), transpose(blocks)) + biases));
}

State RGLRU::step(const NeuralVariable& input, const State& state) {
  const NeuralVariable x = input.dim() == size() ? input : project("linear_x", input, size(), true);
  // With the gate fully open, the decays start from 0.9 to 0.999, to the power of 8.
  const Initializer ring = mapped(init::uniform(0.9 * 0.9, 0.999 * 0.999),
                                  [](double squared) { return std::log(1 / std::sqrt(squared) - 1); });
  const Expr rate = softplus(parameter("recurrent_param", {size()}, ring));
  const NeuralVariable i = gate("input_gate", x);
  const NeuralVariable a = exp(-8 * rate * gate("recurrent_gate", x));
  name_value(*this, "a", a);

  // The root's slope is infinite at zero, so near it the gradient is cut off.
  const NeuralVariable rest = relu(1 - square(a));
  const NeuralVariable share = surrogate(sqrt(rest), sqrt(maximum(rest, 2.5e-7)));
  // As in the authors' code, a row's first input is not scaled down.
  return {a * state[0] + select(state[1] > 0, share, 1) * (i * x), ones_like(state[1])};
}

}  // namespace gyre::zoo
