// Peng et al., "RWKV-7 'Goose' with Expressive Dynamic State Evolution". The weights are those of a block's `att` in
// the authors' checkpoints.
#include <cmath>

#include "core/messages/message.hpp"
#include "layers/zoo/common.hpp"

namespace gyre::zoo {
namespace {

std::int64_t read_rank(const Options& options, const char* name, const char* what) {
  return options.get(name, 32, message("Of the low-rank map that gives ", what, '.'), between(1, max_head_size));
}

}  // namespace

RWKV7::RWKV7(const Options& options)
    : ZooCell(options),
      heads_(read_heads(options, size())),
      decay_rank_(read_rank(options, "decay_rank", "the decay w")),
      rate_rank_(read_rank(options, "rate_rank", "the learning rate a")),
      gate_rank_(read_rank(options, "gate_rank", "the gate g")),
      value_rank_(options.optional<std::int64_t>(
          "value_rank", "With it, a second input holds the first block's values, and a map of this rank mixes them in.",
          between(1, max_head_size))),
      gives_values_(options.get("gives_values", false, "For a first block: puts its values beside its output.")) {
  if (value_rank_) add_argument("first_values");
  declare({{"S", {heads_, size() / heads_, size() / heads_}}});
}

void RWKV7::adapt_to(const std::vector<Sizes>& inputs) {
  RecurrentLayer::adapt_to(inputs);
  if (value_rank_ && inputs[1][0] != size())
    fail("the second input holds the first block's values, so its width must be ", size(), ", not ", inputs[1][0]);
  declare_history({{"previous_input", inputs[0]}});
}

/// The checkpoints keep a vector as `[1, 1, width]`.
Expr RWKV7::vector(const std::string& name, std::int64_t width, const Initializer& initializer) {
  return reshape(parameter(name, {1, 1, width}, initializer), {width});
}

NeuralVariable RWKV7::low_rank(const std::string& name, const NeuralVariable& x, std::int64_t rank,
                               const char* activation) {
  const Expr down = Layer::weight(name + "1", {x.dim(), rank}, init::constant(0));
  const Expr up = Layer::weight(name + "2", {rank, size()}, init::orthogonal(0.1));
  return matmul(activate(activation, matmul(x, down)), up);
}

State RWKV7::step(const NeuralVariable& x, const State& state) {
  const NeuralVariable to_previous = state[1] - x;
  const auto shifted = [&](const char* name, double power) {
    const Initializer shares = mapped(ramp(0, 1), [=](double place) { return 1 - std::pow(place, power); });
    return x + to_previous * vector(name, x.dim(), shares);
  };
  const auto per_head = [&](const NeuralVariable& a) { return split_heads(a, heads_); };

  const NeuralVariable r = per_head(project("receptance", shifted("x_r", 0.2), size()));
  const NeuralVariable key = project("key", shifted("x_k", 0.7), size());
  const NeuralVariable for_value = shifted("x_v", 0.7);
  NeuralVariable value = project("value", for_value, size());
  if (value_rank_) {
    const NeuralVariable share = low_rank("v", for_value, *value_rank_, "identity");
    value = value + (argument(0) - value) * sigmoid(share + vector("v0", size(), ramp(0.93, 0.53)));
  }
  const NeuralVariable d = low_rank("w", shifted("x_w", 0.9), decay_rank_, "tanh");
  const NeuralVariable w = per_head(exp(-std::exp(-0.5) * sigmoid(d + vector("w0", size(), ramp(-5.5, 0.5)))));
  const NeuralVariable rate = low_rank("a", shifted("x_a", 0.9), rate_rank_, "identity");
  const NeuralVariable a = sigmoid(rate + vector("a0", size(), ramp(-0.39, 0.01)));
  const NeuralVariable g = low_rank("g", shifted("x_g", 0.2), gate_rank_, "sigmoid");

  // The key that is removed has length 1. It may be tiny before that, so the constant of `normalize` would show.
  const NeuralVariable removed = per_head(key * vector("k_k", size(), ramp(0.76, 0.66)));
  const NeuralVariable kappa = removed * rsqrt(sum(square(removed), {-1}, true) + 1e-20);
  const NeuralVariable k = per_head(key * (1 + (a - 1) * vector("k_a", size(), init::constant(1.02))));
  const NeuralVariable v = per_head(value);
  const NeuralVariable S =
      expand_dims(w, -1) * state[0] - outer(per_head(a) * kappa, vecmat(kappa, state[0])) + outer(k, v);

  const NeuralVariable scaled =
      join_heads(standardised(vecmat(r, S), 64e-5)) * parameter("ln_x.weight", {size()}, init::constant(1));
  const NeuralVariable y = scaled + parameter("ln_x.bias", {size()}, init::constant(0));
  const NeuralVariable bonus = sum(r * k * parameter("r_k", {heads_, r.dim()}, init::constant(-0.04)), {-1}, true) * v;
  const NeuralVariable output = project("output", (y + join_heads(bonus)) * g, size());
  name_value(*this, "w", w);
  name_value(*this, "a", a);
  return {gives_values_ ? concat(output, value) : output, S, x};
}

}  // namespace gyre::zoo
