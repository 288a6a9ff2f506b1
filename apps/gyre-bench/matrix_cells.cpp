// The cells with matrix states, as a user would write them.
#include "matrix_cells.hpp"

#include <cmath>
#include <numeric>

#include "gyre/layers/recurrent.hpp"

namespace gyre::bench {
namespace {

class MatrixCell : public RecurrentLayer {
 public:
  MatrixCell(std::int64_t width, std::int64_t heads) : RecurrentLayer(width), heads_(heads) {}

 protected:
  std::int64_t heads() const { return heads_; }
  std::int64_t head_size() const { return size() / heads_; }

  /// Values of these widths, from one product.
  State project(const NeuralVariable& x, const Sizes& widths) {
    const std::int64_t all = std::reduce(widths.begin(), widths.end());
    const NeuralVariable values = linear(x, weight("w", {all, x.dim()})) + bias("b", {all});
    State parts;
    std::int64_t begin = 0;
    for (const std::int64_t width : widths) {
      parts.push_back(slice(values, -1, begin, begin + width));
      begin += width;
    }
    return parts;
  }

  /// A query, a key, a value and two gates for each head.
  std::array<NeuralVariable, 5> project_heads(const NeuralVariable& x) {
    State parts = project(x, {size(), size(), size(), heads_, heads_});
    for (NeuralVariable& part : parts) part = split_heads(part, heads_);
    return {parts[0], parts[1], parts[2], parts[3], parts[4]};
  }

 private:
  std::int64_t heads_;
};

class GatedDelta final : public MatrixCell {
 public:
  GatedDelta(std::int64_t width, std::int64_t count) : MatrixCell(width, count) {
    declare_states({{"S", {heads(), head_size(), head_size()}}});
  }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto [q, raw_k, v, a, b] = project_heads(x);
    const NeuralVariable k = normalize(raw_k);
    const NeuralVariable decayed = expand_dims(sigmoid(a + 3), -1) * state[0];
    const NeuralVariable s = decayed + outer(k, sigmoid(b) * (v - vecmat(k, decayed)));
    return {join_heads(vecmat(normalize(q), s)), s};
  }
};

class MLstm final : public MatrixCell {
 public:
  MLstm(std::int64_t width, std::int64_t count) : MatrixCell(width, count) {
    declare_states({{"C", {heads(), head_size(), head_size()}}, {"n", {heads(), head_size()}}, {"m", {heads(), 1}}});
  }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto [q, k, v, i, f] = project_heads(x);
    const NeuralVariable g = log_sigmoid(f + 3) + state[2];
    const NeuralVariable m = maximum(g, i);
    const NeuralVariable keep = exp(g - m);
    const NeuralVariable written = exp(i - m) * (k * (1 / std::sqrt(head_size())));
    const NeuralVariable c = expand_dims(keep, -1) * state[0] + outer(written, v);
    const NeuralVariable n = keep * state[1] + written;
    return {join_heads(vecmat(q, c) / maximum(abs(sum(q * n, {-1}, true)), exp(-m))), c, n, m};
  }
};

class Mamba final : public MatrixCell {
 public:
  explicit Mamba(std::int64_t width) : MatrixCell(width, 1) { declare_states({{"S", {modes, width}}}); }

 private:
  static constexpr std::int64_t modes = 16;

  State step(const NeuralVariable& x, const State& state) override {
    const State parts = project(x, {size(), size(), modes, modes});
    const NeuralVariable t = softplus(parts[1] - 3);
    const Expr rates = -exp(transpose(weight("a", {size(), modes})));
    const NeuralVariable s = exp(expand_dims(t, 1) * rates) * state[0] + outer(parts[2], t * parts[0]);
    return {vecmat(parts[3], s), s};
  }
};

}  // namespace

std::unique_ptr<Layer> make_matrix_cell(const std::string& name, std::int64_t width, std::int64_t heads) {
  if (name == "mamba") return std::make_unique<Mamba>(width);
  if (width % heads != 0) throw Error("the " + std::to_string(heads) + " heads must divide the width");
  if (name == "mlstm") return std::make_unique<MLstm>(width, heads);
  return std::make_unique<GatedDelta>(width, heads);
}

}  // namespace gyre::bench
