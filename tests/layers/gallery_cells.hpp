#pragma once

#include <cmath>
#include <map>

#include "../../examples/custom_layer/gated_delta.hpp"
#include "gyre/core/layer_values.hpp"
#include "gyre/layers/layers.hpp"

// The cells of docs/gallery.md in C++, with the same parameters.
namespace gyre::testing::gallery {

class Cell : public RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 protected:
  NeuralVariable project(const std::string& name, const NeuralVariable& x, std::int64_t width = 0) {
    return linear(x, weight(name + ".weight", {width > 0 ? width : size(), x.dim()}));
  }
  NeuralVariable dense(const std::string& name, const NeuralVariable& x, std::int64_t width = 0) {
    const NeuralVariable product = project(name, x, width);
    return product + bias(name + ".bias", {product.dim()});
  }
  NeuralVariable vector(const std::string& name, std::int64_t width = 0) {
    return NeuralVariable(weight(name, {width > 0 ? width : size()}));
  }
};

class MatrixLstm : public Cell {
 public:
  explicit MatrixLstm(const Options& options) : Cell(options) {
    declare_states({{"C", {heads_, width_, width_}}, {"n", {heads_, width_}}, {"m", {heads_, 1}}});
  }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto q = split_heads(dense("q", x), heads_);
    const auto k = split_heads(dense("k", x), heads_) / std::sqrt(width_);
    const auto v = split_heads(dense("v", x), heads_);
    const auto log_i = split_heads(dense("i", x, heads_), heads_);
    const auto log_f = log_sigmoid(split_heads(dense("f", x, heads_), heads_)) + state[2];
    const auto m = maximum(log_f, log_i);
    const auto i = exp(log_i - m);
    const auto f = exp(log_f - m);
    const auto c = expand_dims(f, -1) * state[0] + outer(i * k, v);
    const auto n = f * state[1] + i * k;
    const auto h = vecmat(q, c) / maximum(abs(sum(q * n, {-1}, true)), exp(-m));
    return {sigmoid(dense("o", x)) * join_heads(h), c, n, m};
  }

  std::int64_t heads_ = options().get("heads", 1, "");
  std::int64_t width_ = size() / heads_;
};

class Mamba : public Cell {
 public:
  explicit Mamba(const Options& options) : Cell(options) {
    declare_states({{"S", {16, size()}}});
    declare_history({{"a1", {size()}}, {"a2", {size()}}, {"a3", {size()}}});
  }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto silu = [](const NeuralVariable& value) { return value * sigmoid(value); };
    const auto a = project("in", x);
    const auto u = silu(vector("w0") * a + vector("w1") * state[1] + vector("w2") * state[2] + vector("w3") * state[3] +
                        vector("bias"));
    const auto dt = softplus(dense("dt", project("dt_low", u, 8)));
    const auto s =
        exp(expand_dims(dt, 1) * -exp(weight("a_log", {16, size()}))) * state[0] + outer(project("b", u, 16), dt * u);
    const auto y = vecmat(project("c", u, 16), s) + vector("d") * u;
    return {y * silu(project("gate", x)), s, a, state[1], state[2]};
  }
};

class Rwkv7 : public Cell {
 public:
  explicit Rwkv7(const Options& options) : Cell(options) {
    declare_states({{"S", {heads_, size() / heads_, size() / heads_}}});
  }

 private:
  void adapt_to(const std::vector<Sizes>& inputs) override { declare_history({{"x", inputs[0]}}); }
  State step(const NeuralVariable& x, const State& state) override {
    const auto d = state[1] - x;
    const auto mixed = [&](const std::string& name) { return x + d * vector("mix_" + name, x.dim()); };
    const auto heads = [&](const NeuralVariable& value) { return split_heads(value, heads_); };
    const auto r = heads(project("r", mixed("r")));
    const auto key = project("k", mixed("k"));
    const auto v = heads(project("v", mixed("v")));
    const auto w = exp(-std::exp(-0.5) * sigmoid(dense("w2", tanh(project("w1", mixed("w"), 16)))));
    const auto a = sigmoid(dense("a2", project("a1", mixed("a"), 16)));
    const auto g = project("g2", sigmoid(project("g1", mixed("g"), 16)));
    const auto removed = normalize(heads(key * vector("k_k")));
    const auto k = heads(key * (1 + (a - 1) * vector("k_a")));
    const auto s =
        state[0] * expand_dims(heads(w), -2) - outer(matvec(state[0], removed), removed * heads(a)) + outer(v, k);
    const auto y = norm_(matvec(s, r)) + sum(r * k * heads(vector("r_k")), {-1}, true) * v;
    return {project("out", join_heads(y) * g), s, x};
  }

  std::int64_t heads_ = options().get("heads", 1, "");
  LayerNorm& norm_ = add<LayerNorm>("norm");
};

class Lru : public Cell {
 public:
  explicit Lru(const Options& options) : Cell(options) { declare_states({{"re", {size()}}, {"im", {size()}}}); }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto r = exp(-exp(vector("nu_log")));
    const auto theta = exp(vector("theta_log"));
    const auto gamma = exp(vector("gamma_log"));
    const auto re = r * cos(theta) * state[0] - r * sin(theta) * state[1] + gamma * project("b_re", x);
    const auto im = r * sin(theta) * state[0] + r * cos(theta) * state[1] + gamma * project("b_im", x);
    return {project("c", concat(re, im)) + project("d", x), re, im};
  }
};

class Lmu : public Cell {
 public:
  using Cell::Cell;

 private:
  static constexpr int order = 32;

  /// Where the paper's differential equation takes `m` in one step with the input `u` held, by its Taylor series.
  static std::vector<double> after_a_step(std::vector<double> m, double u) {
    std::vector<double> term = m;
    for (int power = 1; power < 60; ++power) {
      std::vector<double> next(order);
      for (int i = 0; i < order; ++i) {
        if (power == 1) next[i] = i % 2 == 0 ? u : -u;
        for (int j = 0; j < order; ++j) next[i] += i < j || (i - j) % 2 == 0 ? -term[j] : term[j];
        next[i] *= (2 * i + 1) / 100.0 / power;
        m[i] += next[i];
      }
      term = next;
    }
    return m;
  }

  State step(const NeuralVariable& x, const State& state) override {
    std::vector<double> columns;
    for (int j = 0; j < order; ++j) {
      std::vector<double> unit(order);
      unit[j] = 1;
      for (const double value : after_a_step(unit, 0)) columns.push_back(value);
    }
    const Expr a = x.graph().constant(Tensor::of({order, order}, columns).cast(dtype()));
    const Expr b = x.graph().constant(Tensor::of(after_a_step(std::vector<double>(order), 1)).cast(dtype()));
    const auto m = matmul(state[m_], a) + b * project("e", concat(x, state[0], state[m_]), 1);
    return {tanh(project("w", concat(x, state[0], m))), m};
  }

  std::size_t m_ = add_state("m", order);
};

class Cfc : public Cell {
 public:
  using Cell::Cell;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto b = 1.7159 * tanh(0.666 * dense("backbone", concat(x, state[0])));
    const auto gate = sigmoid(dense("time_a", b) * argument(dt_) + dense("time_b", b));
    return {(1 - gate) * tanh(dense("ff1", b)) + gate * tanh(dense("ff2", b))};
  }

  std::size_t dt_ = add_argument("dt");
};

class GruD : public Cell {
 public:
  using Cell::Cell;

 private:
  void adapt_to(const std::vector<Sizes>& inputs) override { set_state_shape(last_, inputs[0]); }
  State step(const NeuralVariable& x, const State& state) override {
    const auto& mask = argument(mask_);
    const auto last = mask * x + (1 - mask) * state[last_];
    const auto fade = exp(-relu(vector("fade", x.dim()) * argument(delta_) + vector("fade_bias", x.dim())));
    const auto filled = mask * x + (1 - mask) * fade * last;
    const auto h = exp(-relu(dense("decay", argument(delta_)))) * state[0];
    const auto r = sigmoid(dense("r", concat(filled, h, mask)));
    const auto z = sigmoid(dense("z", concat(filled, h, mask)));
    return {(1 - z) * h + z * tanh(dense("candidate", concat(filled, r * h, mask))), last};
  }

  std::size_t last_ = add_state("last");
  std::size_t mask_ = add_argument("mask");
  std::size_t delta_ = add_argument("delta");
};

class EaLstm : public Cell {
 public:
  using Cell::Cell;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto seen = concat(x, state[0]);
    const auto c =
        sigmoid(dense("f", seen)) * state[c_] + sigmoid(dense("i", argument(site_))) * tanh(dense("g", seen));
    return {sigmoid(dense("o", seen)) * tanh(c), c};
  }

  std::size_t c_ = add_state("c");
  std::size_t site_ = add_argument("site");
};

class Lif : public Cell {
 public:
  using Cell::Cell;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto u = 0.9 * state[u_] + dense("in", x) - stop_gradient(state[0]);
    const auto spikes = surrogate(cast(u > 1, dtype()), sigmoid(4 * (u - 1)));
    add_penalty(*this, 0.01 * spikes);
    return {spikes, u};
  }

  std::size_t u_ = add_state("u");
};

struct Entry {
  /// The page's heading.
  const char* name;
  std::unique_ptr<Layer> (*make)(const Options&);
  /// A letter for each input: a sequence, a sequence of times with width 1, or a vector.
  std::string inputs = "s";
};

template <class Type>
std::unique_ptr<Layer> make(const Options& options) {
  return std::make_unique<Type>(options);
}

/// In the page's order.
inline const std::vector<Entry> entries{{"Gated DeltaNet", make<::GatedDeltaNet>},
                                        {"mLSTM", make<MatrixLstm>},
                                        {"Mamba", make<Mamba>},
                                        {"RWKV-7", make<Rwkv7>},
                                        {"LRU", make<Lru>},
                                        {"LMU", make<Lmu>},
                                        {"CfC", make<Cfc>, "st"},
                                        {"GRU-D", make<GruD>, "sss"},
                                        {"EA-LSTM", make<EaLstm>, "sv"},
                                        {"LIF", make<Lif>}};

}  // namespace gyre::testing::gallery
