#include "gyre/layers/normalization.hpp"

#include "core/graph/node.hpp"
#include "core/ops/batch_sum.hpp"
#include "gyre/core/loop_options.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"

namespace gyre {
namespace {

double read_epsilon(const Options& options) {
  return options.get("epsilon", 1e-5, "Added to the variance before its root is taken.", above(0));
}

/// Booleans that broadcast over `x` and are true where it is real. Undefined if all of it is.
Expr real_elements(const NeuralVariable& x) {
  Expr real = x.lengths().defined() ? real_steps(x) : Expr();
  Expr active = active_rows(x.graph());
  if (!active.defined()) return real;
  for (int axis = is_sequence(x) ? 2 : 1; axis < x.rank(); ++axis) active = expand_dims(active, -1);
  return real.defined() ? real && active : active;
}

/// Over all axes but the channels, which keep their position.
struct Moments {
  Moments(const Expr& x, const Expr& real, int channels) {
    std::vector<int> axes;
    Shape one_channel = x.shape();
    one_channel[static_cast<std::size_t>(channels)] = 1;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != channels) axes.push_back(axis);
    }
    const auto only_real = [&](const Expr& value) { return real.defined() ? select(real, value, 0) : value; };
    count = over_whole_batch(sum(only_real(x.graph().full(x.dtype(), one_channel, 1))));
    mean = over_whole_batch(sum(only_real(x), axes, true)) / maximum(count, 1);
    centred = only_real(x - mean);
    variance = over_whole_batch(sum(square(centred), axes, true)) / maximum(count, 1);
  }

  Expr count;
  Expr mean;
  Expr centred;
  Expr variance;
};

}  // namespace

LayerNorm::LayerNorm(const Options& options) : Layer(options), epsilon_(read_epsilon(options)) {}

Expr LayerNorm::compute_tensor(const Expr& x) {
  const Sizes shape{x.shape(-1).value()};
  const Expr gain = parameter("weight", shape, init::constant(1));
  const Expr centred = x - mean(x, {-1}, true);
  return centred * rsqrt(mean(square(centred), {-1}, true) + epsilon_) * gain +
         parameter("bias", shape, init::constant(0));
}

BatchNorm::BatchNorm(const Options& options)
    : Layer(options),
      epsilon_(read_epsilon(options)),
      momentum_(options.get("momentum", 0.1, "The share of each batch in the running statistics.", between(0, 1))),
      axis_(options.optional<int>("axis", "The channels' axis, from the end; by default -3 for images, else -1.",
                                  between(-max_rank, -1))) {}

NeuralVariable BatchNorm::compute(const NeuralVariable& x) {
  const bool images = x.rank() - (is_sequence(x) ? 2 : 1) >= 3;
  const int axis = resolve_axis(axis_.value_or(images ? -3 : -1), x.rank(), "batch_norm");
  const std::int64_t channels = x.train().shape(axis).value();
  Shape channel_shape(static_cast<std::size_t>(x.rank() - axis), 1);
  channel_shape[0] = channels;

  const Expr gain = reshape(parameter("weight", {channels}, init::constant(1)), channel_shape);
  const Expr shift = reshape(parameter("bias", {channels}, init::constant(0)), channel_shape);
  const Variable running_mean = statistic("running_mean", {channels}, init::constant(0));
  const Variable running_variance = statistic("running_var", {channels}, init::constant(1));
  const auto by_running_statistics = [&](const Expr& side) {
    const Expr factor = rsqrt(reshape(running_variance.stored(), channel_shape) + epsilon_) * gain;
    return (side - reshape(running_mean.stored(), channel_shape)) * factor + shift;
  };
  if (frozen()) return x.apply(by_running_statistics);

  const Moments moments(x.train(), real_elements(x), axis);
  // One value says nothing of the variance.
  const Expr share = momentum_ * cast(moments.count > 1, x.dtype());
  const auto follow = [&](const Variable& running, const Expr& value) {
    running.assign(running.read() + share * (stop_gradient(reshape(value, {channels})) - running.read()));
  };
  follow(running_mean, moments.mean);
  follow(running_variance, moments.variance * moments.count / maximum(moments.count - 1, 1));
  return NeuralVariable(moments.centred * (rsqrt(moments.variance + epsilon_) * gain) + shift,
                        by_running_statistics(x.test()), x.lengths());
}

}  // namespace gyre
