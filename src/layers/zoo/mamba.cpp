// Gu and Dao, "Mamba: Linear-Time Sequence Modeling with Selective State Spaces". The weights are those of `MambaMixer`
// in `transformers`.
#include "layers/zoo/common.hpp"

namespace gyre::zoo {

Mamba::Mamba(const Options& options)
    : ZooCell(options),
      channels_(read_channels(options, size())),
      state_size_(read_state_size(options, 16)),
      rank_(options
                .optional<std::int64_t>("rank", "Of the time step's projection; by default, size / 16, rounded up.",
                                        between(1, max_head_size))
                .value_or((size() + 15) / 16)),
      has_bias_(read_projection_bias(options)) {
  declare_convolution(channels_);
  declare({{"S", {state_size_, channels_}}});
}

State Mamba::step(const NeuralVariable& x, const State& state) {
  const State branches = split(project("in_proj", x, 2 * channels_, has_bias_), 2);
  const State window = window_of(state, branches[0]);
  const NeuralVariable u = silu(convolve("conv1d", window, true));

  const State selection = parts_of(project("x_proj", u, rank_ + 2 * state_size_), {rank_, state_size_, state_size_});
  const NeuralVariable& B = selection[1];
  const NeuralVariable& C = selection[2];
  const NeuralVariable unbiased_dt = project("dt_proj", selection[0], channels_);
  const NeuralVariable dt = softplus(unbiased_dt + parameter("dt_proj.bias", {channels_}, time_step_bias()));
  const Expr A = -exp(transpose(parameter("A_log", {channels_, state_size_}, log_of_counting(state_size_))));
  const Expr D = parameter("D", {channels_}, init::constant(1));

  const NeuralVariable S = exp(expand_dims(dt, -2) * A) * state[0] + outer(B, dt * u);
  const NeuralVariable y = vecmat(C, S) + D * u;
  name_value(*this, "dt", dt);
  return with_history({project("out_proj", y * silu(branches[1]), size(), has_bias_), S}, window);
}

}  // namespace gyre::zoo
