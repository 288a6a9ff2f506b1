// Beck et al., "xLSTM: Extended Long Short-Term Memory" and "xLSTM 7B". The weights are those of `xLSTMLayer` in
// `transformers`, and of `mLSTMLayer` in `xlstm.xlstm_large`.
#include <cmath>

#include "layers/zoo/common.hpp"

namespace gyre::zoo {

MLSTM::MLSTM(const Options& options)
    : ZooCell(options),
      heads_(options, size()),
      gate_cap_(options.get("gate_cap", 15.0,
                            "A tanh keeps the input and forget gates' logits within this. 1e9 is as good as no cap.",
                            between(1, 1e9))),
      has_bias_(read_projection_bias(options)),
      epsilon_(read_epsilon(options, 1e-6)) {
  declare(
      {{"C", {heads_.count, heads_.key, heads_.value}}, {"n", {heads_.count, heads_.key}}, {"m", {heads_.count, 1}}});
}

/// One number for each head, which at first does not depend on the input.
NeuralVariable MLSTM::gate(const std::string& name, const NeuralVariable& x, const Initializer& first_bias) {
  const NeuralVariable product = linear(x, Layer::weight(name + ".weight", {heads_.count, x.dim()}, init::constant(0)));
  const NeuralVariable biased = product + parameter(name + ".bias", {heads_.count}, first_bias);
  return split_heads(gate_cap_ * tanh(biased * (1 / gate_cap_)), heads_.count);
}

State MLSTM::step(const NeuralVariable& x, const State& state) {
  const auto per_head = [&](const char* name, std::int64_t width) {
    return split_heads(project(name, x, heads_.count * width, has_bias_), heads_.count);
  };
  const NeuralVariable q = per_head("q", heads_.key) * (1 / std::sqrt(static_cast<double>(heads_.key)));
  const NeuralVariable k = per_head("k", heads_.key);
  const NeuralVariable v = per_head("v", heads_.value);
  const NeuralVariable o = sigmoid(project("ogate_preact", x, heads_.count * heads_.value, has_bias_));
  const NeuralVariable log_i = gate("igate_preact", x, init::constant(0));
  const NeuralVariable log_f = log_sigmoid(gate("fgate_preact", x, ramp(3, 6)));

  const NeuralVariable log_kept = log_f + state[2];
  const NeuralVariable m = maximum(log_kept, log_i);
  const NeuralVariable f = exp(log_kept - m);
  const NeuralVariable written = exp(log_i - m) * k;
  const NeuralVariable C = expand_dims(f, -1) * state[0] + outer(written, v);
  const NeuralVariable n = f * state[1] + written;
  const NeuralVariable h = vecmat(q, C) / (maximum(abs(sum(q * n, {-1}, true)), exp(-m)) + 1e-6);

  NeuralVariable normed =
      join_heads(standardised(h, epsilon_)) * parameter("multihead_norm.weight", {o.dim()}, init::constant(1));
  if (has_bias_) normed = normed + parameter("multihead_norm.bias", {o.dim()}, init::constant(0));
  name_value(*this, "log_i", log_i);
  name_value(*this, "log_f", log_f);
  return {project("out_proj", o * normed, size(), has_bias_), C, n, m};
}

}  // namespace gyre::zoo
