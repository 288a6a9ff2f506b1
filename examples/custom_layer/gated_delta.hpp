#pragma once

#include <gyre/layers/recurrent.hpp>

/// Yang et al. (2025): each head's matrix decays, and is corrected by the error that it makes on the new key.
class GatedDeltaNet : public gyre::RecurrentLayer {
 public:
  explicit GatedDeltaNet(const gyre::Options& options) : RecurrentLayer(options) {
    if (size() % heads_ != 0) options.fail("heads", "it must divide the size");
    declare_states({{"S", {heads_, size() / heads_, size() / heads_}}});
  }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto project = [&](Dense& dense) { return split_heads(dense(x), heads_); };
    auto q = normalize(project(q_));
    auto k = normalize(project(k_));
    auto s = expand_dims(sigmoid(project(decay_) + 3), -1) * state[0];
    s = s + outer(k, sigmoid(project(rate_)) * (project(v_) - vecmat(k, s)));
    return {join_heads(vecmat(q, s)), s};
  }

  int heads_ = options().get("heads", 1, "How many matrices there are.", gyre::at_least(1));
  Dense &q_ = add<Dense>("q", size()), &k_ = add<Dense>("k", size()), &v_ = add<Dense>("v", size());
  Dense &decay_ = add<Dense>("decay", heads_), &rate_ = add<Dense>("rate", heads_);
};
