// Dao and Gu, "Transformers are SSMs". The weights are those of `Mamba2Mixer` in `transformers`.
#include "core/messages/message.hpp"
#include "layers/zoo/common.hpp"

namespace gyre::zoo {

Mamba2::Mamba2(const Options& options)
    : ZooCell(options),
      channels_(read_channels(options, size())),
      heads_(read_heads(options, channels_)),
      state_size_(read_state_size(options, 64)),
      groups_(options.get("groups", 1, "Groups of heads; each has its own B, C and norm.", between(1, max_heads))),
      has_bias_(read_projection_bias(options)),
      epsilon_(read_epsilon(options, 1e-5)) {
  if (heads_ % groups_ != 0) options.fail("groups", message("it must divide the ", heads_, " heads"));
  declare_convolution(channels_ + 2 * groups_ * state_size_);
  declare({{"S", {heads_, state_size_, channels_ / heads_}}});
}

/// `[batch, groups * state_size]`, in a shape that broadcasts to `[batch, heads, state_size]`.
NeuralVariable Mamba2::for_each_head(const NeuralVariable& of_groups) const {
  NeuralVariable groups = split_heads(of_groups, groups_);
  if (groups_ == 1 || groups_ == heads_) return groups;
  const Dim& batch = groups.train().shape(0);
  return reshape(broadcast_to(expand_dims(groups, 2), {batch, groups_, heads_ / groups_, state_size_}),
                 {batch, heads_, state_size_});
}

State Mamba2::step(const NeuralVariable& x, const State& state) {
  const std::int64_t keys = groups_ * state_size_;
  const std::int64_t convolved = channels_ + 2 * keys;
  const State branches =
      parts_of(project("in_proj", x, channels_ + convolved + heads_, has_bias_), {channels_, convolved, heads_});
  const State window = window_of(state, branches[1]);
  const State selection = parts_of(silu(convolve("conv1d", window, true)), {channels_, keys, keys});
  const NeuralVariable u = split_heads(selection[0], heads_);
  const NeuralVariable B = for_each_head(selection[1]);
  const NeuralVariable C = for_each_head(selection[2]);

  const NeuralVariable dt =
      split_heads(softplus(branches[2] + parameter("dt_bias", {heads_}, time_step_bias())), heads_);
  const Expr A = -exp(split_heads(parameter("A_log", {heads_}, log_of_counting(heads_)), heads_));
  const Expr D = split_heads(parameter("D", {heads_}, init::constant(1)), heads_);

  const NeuralVariable S = expand_dims(exp(dt * A), -1) * state[0] + outer(B, dt * u);
  const NeuralVariable y = join_heads(vecmat(C, S) + D * u) * silu(branches[0]);
  const NeuralVariable normed = join_heads(with_unit_rms(split_heads(y, groups_), epsilon_)) *
                                parameter("norm.weight", {channels_}, init::constant(1));
  name_value(*this, "dt", dt);
  return with_history({project("out_proj", normed, size(), has_bias_), S}, window);
}

}  // namespace gyre::zoo
