// Shi et al., "Convolutional LSTM Network". As in Keras, the gates are i, f, g and o, with no peepholes.
#include "core/messages/message.hpp"
#include "gyre/layers/convolution.hpp"
#include "layers/zoo/common.hpp"

namespace gyre::zoo {
namespace {

Options gate_convolution(const Options& options, std::int64_t size, bool has_bias) {
  const Sizes kernel = options.get("kernel", Sizes{3}, "The window's side, or its height and width.", between(1, 64));
  if (kernel.empty() || kernel.size() > 2) options.fail("kernel", "give one number, or the height and the width");
  return {{"size", 4 * size}, {"kernel", kernel}, {"bias", has_bias}};
}

}  // namespace

ConvLSTM::ConvLSTM(const Options& options)
    : ZooCell(options),
      from_input_(add<Conv2d>("conv_ih", gate_convolution(options, size(), read_has_bias(options)))),
      from_state_(add<Conv2d>("conv_hh", gate_convolution(options, size(), false))) {
  add_state("c");
}

void ConvLSTM::adapt_to(const std::vector<Sizes>& inputs) {
  const Sizes& image = inputs[0];
  if (image.size() != 3)
    fail("conv_lstm needs an image [channels, height, width] at each step, not ", image,
         "; put a reshape layer before it");
  for (const std::size_t state : {0U, 1U}) set_state_shape(state, {size(), image[1], image[2]});
}

State ConvLSTM::step(const NeuralVariable& x, const State& state) {
  const NeuralVariable from_input = from_input_(x);
  const State gates = split(from_input + from_state_(state[0]), 4, 1);
  const NeuralVariable c = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(c), c};
}

}  // namespace gyre::zoo
