#include "gyre/layers/cells.hpp"

#include <algorithm>

#include "layers/common.hpp"

namespace gyre {
namespace {

using State = RecurrentLayer::State;

/// `initializer`, with the second of four gates set to `value`.
Initializer with_forget_gate(const Initializer& initializer, double value) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    Tensor biases = initializer(shape, seed).cast(float64);
    const std::int64_t size = biases.size() / 4;
    std::fill_n(biases.mutable_values<double>().begin() + size, size, value);
    return biases;
  };
}

}  // namespace

RNN::RNN(const Options& options)
    : RecurrentLayer(options), activation_(read_activation(options, "tanh")), has_bias_(read_has_bias(options)) {
  always_number_parameters();
}

State RNN::step(const NeuralVariable& x, const State& state) {
  const NeuralVariable from_input = linear(x, weight("weight_ih", {size(), x.dim()}));
  const NeuralVariable from_state = linear(state[0], recurrent_weight("weight_hh", 1, size()));
  if (!has_bias_) return {activate(activation_, from_input + from_state)};
  const Expr input_bias = bias("bias_ih", {size()});
  return {activate(activation_, from_input + (input_bias + bias("bias_hh", {size()})) + from_state)};
}

LSTM::LSTM(const Options& options)
    : RecurrentLayer(options),
      peepholes_(options.get("peepholes", false, "Lets the gates see the cell, through diagonal weights.")),
      layer_norm_(options.get("layer_norm", false, "Normalises both products, and the cell before its tanh.")),
      projection_(options.optional<std::int64_t>("projection", "Projects the output to this many units.",
                                                 between(1, max_units))),
      forget_bias_(options.optional<double>("forget_bias", "The forget gate's bias at the start of training.")),
      has_bias_(read_has_bias(options)) {
  if (forget_bias_ && !has_bias_) options.fail("forget_bias", R"(there are no biases; leave this or "bias" out)");
  always_number_parameters();
  set_output_state("h", projection_.value_or(size()));
  add_state("c");
}

Expr LSTM::gate_biases() {
  const auto biases = [&](const char* name, double forget) {
    const Initializer usual = initializers().biases;
    return parameter(name, {4 * size()}, forget_bias_ ? with_forget_gate(usual, forget) : usual);
  };
  const Expr input_bias = biases("bias_ih", forget_bias_.value_or(0));
  return input_bias + biases("bias_hh", 0);
}

State LSTM::step(const NeuralVariable& x, const State& state) {
  const NeuralVariable& h = state[0];
  const auto normed = [&](LayerNorm& norm, const NeuralVariable& a) { return layer_norm_ ? norm(a) : a; };
  const auto peeping = [&](const NeuralVariable& gate, const char* name, const NeuralVariable& cell) {
    return peepholes_ ? gate + bias(name, {size()}) * cell : gate;
  };

  const NeuralVariable from_input = normed(input_norm_, linear(x, weight("weight_ih", {4 * size(), x.dim()})));
  const NeuralVariable from_state = normed(state_norm_, linear(h, recurrent_weight("weight_hh", 4, h.dim())));
  const State gates = split((has_bias_ ? from_input + gate_biases() : from_input) + from_state, 4);

  const NeuralVariable i = sigmoid(peeping(gates[0], "peephole_i", state[1]));
  const NeuralVariable f = sigmoid(peeping(gates[1], "peephole_f", state[1]));
  const NeuralVariable c = f * state[1] + i * tanh(gates[2]);
  const NeuralVariable o = sigmoid(peeping(gates[3], "peephole_o", c));
  const NeuralVariable output = o * tanh(normed(cell_norm_, c));
  return {projection_ ? linear(output, weight("weight_hr", {*projection_, size()})) : output, c};
}

GRU::GRU(const Options& options)
    : RecurrentLayer(options),
      reset_after_(options.get("reset", "after",
                               "Whether the reset gate acts after the candidate's recurrent product, as in PyTorch, or "
                               "before it, as in Cho et al. (2014).",
                               one_of({"after", "before"})) == "after"),
      has_bias_(read_has_bias(options)) {
  always_number_parameters();
}

State GRU::step(const NeuralVariable& x, const State& state) {
  const NeuralVariable& h = state[0];
  const Expr input_weight = weight("weight_ih", {3 * size(), x.dim()});
  const Expr state_weight = recurrent_weight("weight_hh", 3, size());
  const auto biases = [&](const char* name) { return has_bias_ ? bias(name, {3 * size()}) : Expr(); };
  const auto plus = [&](const NeuralVariable& a, const Expr& added) { return has_bias_ ? a + added : a; };
  const NeuralVariable input_product = linear(x, input_weight);
  const State from_input = split(plus(input_product, biases("bias_ih")), 3);
  const Expr state_bias = biases("bias_hh");
  const auto product = [&](const NeuralVariable& a, std::int64_t first_gate, std::int64_t end_gate) {
    const auto rows = [&](const Expr& all) { return slice(all, 0, first_gate * size(), end_gate * size()); };
    const NeuralVariable part = linear(a, rows(state_weight));
    return has_bias_ ? part + rows(state_bias) : part;
  };

  const State from_state =
      reset_after_ ? split(plus(linear(h, state_weight), state_bias), 3) : split(product(h, 0, 2), 2);
  const NeuralVariable r = sigmoid(from_input[0] + from_state[0]);
  const NeuralVariable z = sigmoid(from_input[1] + from_state[1]);
  const NeuralVariable n = tanh(from_input[2] + (reset_after_ ? r * from_state[2] : product(r * h, 2, 3)));
  return {n + z * (h - n)};
}

MinGRU::MinGRU(const Options& options) : RecurrentLayer(options) { always_number_parameters(); }

State MinGRU::step(const NeuralVariable& x, const State& state) {
  const NeuralVariable from_input = linear(x, weight("weight_ih", {2 * size(), x.dim()}));
  const State parts = split(from_input + bias("bias_ih", {2 * size()}), 2);
  const NeuralVariable z = sigmoid(parts[0]);
  return {(1 - z) * state[0] + z * parts[1]};
}

SLSTM::SLSTM(const Options& options)
    : RecurrentLayer(options),
      exponential_forget_(
          options.get("forget_gate", "sigmoid", "The forget gate's function.", one_of({"sigmoid", "exp"})) == "exp"),
      heads_(options.get("heads", 1, "Groups of units; each sees only its own earlier output.", between(1, 1024))) {
  if (options.given("size") && size() % heads_ != 0) options.fail("heads", "it must divide the size");
  always_number_parameters();
  for (const char* name : {"c", "n", "m"}) add_state(name);
}

State SLSTM::step(const NeuralVariable& x, const State& state) {
  const std::int64_t head_size = size() / heads_;
  const NeuralVariable from_input = linear(x, weight("weight_ih", {4 * size(), x.dim()}));
  // Each gate's matrix is block-diagonal, and only those blocks are parameters: [gate, head, unit] by the head's units.
  const Expr blocks = recurrent_weight("weight_hh", 4, head_size);
  const NeuralVariable biased = from_input + bias("bias_ih", {4 * size()});
  State gates;
  if (heads_ == 1) {
    gates = split(biased + linear(state[0], blocks), 4);
  } else {
    const Expr by_head = transpose(reshape(blocks, {4, heads_, head_size, head_size}), {1, 0, 2, 3});
    const State from_state =
        split(linear(split_heads(state[0], heads_), reshape(by_head, {heads_, 4 * head_size, head_size})), 4);
    gates = split(biased, 4);
    for (std::size_t i = 0; i < gates.size(); ++i) gates[i] = join_heads(split_heads(gates[i], heads_) + from_state[i]);
  }

  const NeuralVariable& log_i = gates[0];
  const NeuralVariable log_f = exponential_forget_ ? gates[1] : -softplus(-gates[1]);
  // An empty memory has no say in the stabiliser, so that n starts at 1 and cannot underflow.
  const NeuralVariable log_kept = select(state[2] > 0, log_f + state[3], -1e30);
  const NeuralVariable m = maximum(log_kept, log_i);
  const NeuralVariable i = exp(log_i - m);
  const NeuralVariable f = exp(log_kept - m);
  const NeuralVariable c = f * state[1] + i * tanh(gates[2]);
  const NeuralVariable n = f * state[2] + i;
  return {sigmoid(gates[3]) * c / n, c, n, m};
}

}  // namespace gyre
