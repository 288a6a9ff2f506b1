// Yang, Kautz and Hatamizadeh, "Gated Delta Networks". The weights are those of `OlmoHybridGatedDeltaNet` in
// `transformers`.
#include <cmath>

#include "layers/zoo/common.hpp"

namespace gyre::zoo {

GatedDelta::GatedDelta(const Options& options)
    : ZooCell(options),
      heads_(options, size()),
      negative_eigenvalues_(options.get("negative_eigenvalues", false,
                                        "Lets the writing strength reach 2, which helps to track a state.")),
      epsilon_(read_epsilon(options, 1e-5)) {
  declare_convolution(heads_.count * (2 * heads_.key + heads_.value));
  declare({{"S", {heads_.count, heads_.key, heads_.value}}});
}

State GatedDelta::step(const NeuralVariable& x, const State& state) {
  const std::int64_t heads = heads_.count;
  const std::int64_t keys = heads * heads_.key;
  const std::int64_t values = heads * heads_.value;
  const State window =
      window_of(state, concat({project("q_proj", x, keys), project("k_proj", x, keys), project("v_proj", x, values)}));
  const State qkv = parts_of(silu(convolve("conv1d", window, false)), {keys, keys, values});
  const NeuralVariable q = normalize(split_heads(qkv[0], heads)) * (1 / std::sqrt(static_cast<double>(heads_.key)));
  const NeuralVariable k = normalize(split_heads(qkv[1], heads));
  const NeuralVariable v = split_heads(qkv[2], heads);

  const Initializer log_rates = mapped(init::uniform(1, 16), [](double rate) { return std::log(rate); });
  const Expr A = -exp(parameter("A_log", {heads}, log_rates));
  const Expr dt_bias = parameter("dt_bias", {heads}, time_step_bias());
  const NeuralVariable alpha = split_heads(exp(A * softplus(project("a_proj", x, heads) + dt_bias)), heads);
  const NeuralVariable beta =
      split_heads((negative_eigenvalues_ ? 2 : 1) * sigmoid(project("b_proj", x, heads)), heads);

  const NeuralVariable kept = expand_dims(alpha, -1) * state[0];
  const NeuralVariable S = kept + outer(k, beta * (v - vecmat(k, kept)));
  const NeuralVariable y =
      with_unit_rms(vecmat(q, S), epsilon_) * parameter("o_norm.weight", {heads_.value}, init::constant(1));
  name_value(*this, "alpha", alpha);
  name_value(*this, "beta", beta);
  return with_history({project("o_proj", join_heads(y) * silu(project("g_proj", x, values)), size()), S}, window);
}

}  // namespace gyre::zoo
