// Random cells with heads and matrix states, at sizes that reach groups, recomputation and every loop of generated
// code.
#include "core/checks.hpp"
#include "gyre/core/heads.hpp"
#include "support/grids.hpp"

namespace gyre::testing {
namespace {

class RandomHeads {
 public:
  RandomHeads(unsigned seed, DType dtype, bool small)
      : random_(seed),
        dtype_(dtype),
        heads_(1 + below(small ? 2 : 4)),
        keys_(small ? 1 + below(3) : one_of({3, 8, 16, 20, 32})),
        values_(small ? 1 + below(3) : one_of({5, 16, 32, 32, 44, 64})) {
    const Axis batch = one_in(4) ? Axis(1 + below(3)) : Axis("batch");
    const Expr x = input({"steps", batch, 2 * heads_ * (keys_ + values_)});
    const Expr start = input({batch, heads_, keys_, values_});
    const Expr vector_start = input({batch, heads_, values_});
    rates_ = input({keys_, values_});
    head_weights_ = input({heads_, keys_, values_});
    inputs.push_back(graph_.input("lengths", int32, {batch}));

    const bool is_flat = one_in(3);
    const Dim& rows = start.shape(0);
    const auto stored = [&](const Expr& matrix) { return is_flat ? reshape(matrix, {rows, -1}) : matrix; };
    const auto step = [&](const Exprs& state, const Expr& element) {
      const Exprs halves{slice(element, 1, 0, 2 * heads_ * keys_),
                         slice(element, 1, 2 * heads_ * keys_, element.shape(1))};
      for (const Expr& part : split(halves[0], 2)) key_vectors_.push_back(normalize(split_heads(part, heads_) + 0.3));
      for (const Expr& part : split(halves[1], 2)) value_vectors_.push_back(split_heads(part, heads_));
      if (one_in(2)) value_vectors_.push_back(state[1]);
      Expr matrix = reshape(state[0], start.shape());
      for (int left = 1 + below(3); left > 0; --left) {
        if (one_in(2)) read(matrix);
        matrix = updated(matrix);
      }
      read(matrix);
      const Expr output = join_heads(value_vectors_.back()) + sum(join_heads(key_vectors_.back()), {1}, true);
      return Emit{Exprs{stored(matrix), tanh(0.5 * state[1] + any_of(value_vectors_))}, output};
    };
    const ScanOptions options{.reverse = one_in(3), .lengths = one_in(2) ? inputs.back() : Expr()};
    const auto [last, sequence] = scan(step, Exprs{stored(start), vector_start}, x, options);
    outputs = {sequence};
    if (one_in(2)) outputs.insert(outputs.end(), last.begin(), last.end());
  }

  Tensors arguments(std::int64_t steps, std::int64_t rows) {
    if (inputs[1].shape(0).is_constant()) rows = inputs[1].shape(0).value();
    Tensors all{random_tensor(random_, dtype_, {steps, rows, inputs[0].shape(2).value()}),
                random_tensor(random_, dtype_, {rows, heads_, keys_, values_}),
                random_tensor(random_, dtype_, {rows, heads_, values_}),
                random_tensor(random_, dtype_, {keys_, values_}, -1, 0),
                random_tensor(random_, dtype_, {heads_, keys_, values_}, -0.3, 0.3)};
    all.push_back(random_tensor(random_, int32, {rows}, 0, static_cast<double>(steps + 1)));
    return all;
  }

  /// `values`, and the gradients of a number that depends on each of their elements.
  Exprs with_gradients(const Exprs& values) const {
    Expr loss = sum(sin(0.1 * values[0] + 0.5));
    for (std::size_t i = 1; i < values.size(); ++i) loss = loss + sum(sin(0.1 * values[i] + 0.5));
    return flatten(std::pair{values, grad(10 * loss, Exprs(inputs.begin(), inputs.end() - 1))});
  }

  Exprs inputs;
  Exprs outputs;

 private:
  int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
  bool one_in(int count) { return below(count) == 0; }
  std::int64_t one_of(const Sizes& sizes) { return sizes[below(static_cast<int>(sizes.size()))]; }
  Expr any_of(const Exprs& all) { return one_in(2) ? all.back() : all[below(static_cast<int>(all.size()))]; }
  Expr input(const std::vector<Axis>& axes) {
    return inputs.emplace_back(graph_.input("input " + std::to_string(inputs.size()), dtype_, axes));
  }

  /// Adds a vector that depends on the matrix.
  void read(const Expr& matrix) {
    const Expr key = any_of(key_vectors_);
    const Expr value = any_of(value_vectors_);
    switch (below(7)) {
      case 0:
        return value_vectors_.push_back(squeeze(matmul(expand_dims(key, -2), matrix), -2));
      case 1:
        return key_vectors_.push_back(0.3 * tanh(matvec(matrix, value)));
      case 2:
        return value_vectors_.push_back(squeeze(matmul(transpose(matrix), expand_dims(key, -1)), -1));
      case 3:
        return value_vectors_.push_back(value * tanh(expand_dims(mean(matrix, {-2, -1}), -1)));
      case 4:
        return key_vectors_.push_back(0.3 * tanh(linear(vecmat(key, matrix), head_weights_)));
      case 5:
        return value_vectors_.push_back(0.2 * squeeze(log_sum_exp(matrix, -2), -2));
      default:
        return value_vectors_.push_back(vecmat(key, matrix));
    }
  }

  Expr updated(const Expr& matrix) {
    const Expr key = any_of(key_vectors_);
    const Expr value = tanh(any_of(value_vectors_));
    const Expr gate = sigmoid(sum(value, {-1}, true));
    switch (below(9)) {
      case 0:
        return exp(expand_dims(square(value), -2) * rates_) * matrix + 0.3 * outer(key, value);
      case 1:
        return matrix + outer(key, gate * (value - vecmat(key, matrix)));
      case 2:
        return 0.8 * matrix + matmul(expand_dims(key, -1), expand_dims(value, -2));
      case 3:
        // A product of two matrices of each row's own, as in RWKV-7.
        return 0.9 * matrix - 0.5 * matmul(outer(key, any_of(key_vectors_)), matrix);
      case 4:
        return transpose(tanh(transpose(matrix) * expand_dims(key, -2)) + outer(value, key));
      case 5:
        // Each line moves down by one.
        return concat({expand_dims(value, -2), slice(matrix, -2, 0, keys_ - 1)}, -2);
      case 6:
        // The heads are not independent.
        return 0.5 * (matrix + mean(matrix, {1}, true)) + outer(key, value) * head_weights_;
      default:
        return expand_dims(gate, -1) * matrix + outer(key, value);
    }
  }

  std::mt19937 random_;
  Graph graph_;
  DType dtype_;
  std::int64_t heads_;
  std::int64_t keys_;
  std::int64_t values_;
  Expr rates_;
  Expr head_weights_;
  /// The step's vectors `[batch, heads, keys_]` and `[batch, heads, values_]`.
  Exprs key_vectors_;
  Exprs value_vectors_;
};

std::vector<Configuration> ways_to_run() {
  std::vector<Configuration> all;
  for (const int threads : {1, 8})
    all.push_back({"on " + std::to_string(threads) + " threads", {.device = tested_device(), .threads = threads}});
  all.push_back({"interpreted", {.device = tested_device(), .threads = 3, .passes = {.generate_code = false}}});
  all.push_back(
      {"with nothing hoisted", {.device = tested_device(), .threads = 1, .passes = {.hoist = false, .sink = false}}});
  if (tested_device().kind == Device::Kind::cuda) all.resize(1);
  return all;
}

TEST(RandomHeads, DerivativesMatchFiniteDifferences) {
  for_each_seed(12, [](unsigned seed) {
    RandomHeads cell(seed, float64, true);
    expect_derivatives(cell.inputs, cell.outputs, cell.arguments(3, 2), {});
  });
}

TEST(RandomHeads, EveryPlanGivesTheReferencesValues) {
  for_each_seed(40, [](unsigned seed) {
    const bool is_simulated = tested_device().kind == Device::Kind::cuda;
    RandomHeads cell(seed, float32, is_simulated && seed % 2 == 0);
    Exprs outputs = cell.with_gradients(cell.outputs);
    if (seed % 8 == 7) outputs = cell.with_gradients(outputs);
    const std::string schedule = compile(cell.inputs, outputs).schedule();
    SCOPED_TRACE(schedule);
    if (!is_simulated && cell.inputs[1].shape(0) != 1) {
      EXPECT_EQ(schedule.find("step by step"), std::string::npos);
    }
    const std::int64_t steps = is_simulated ? 3 : seed % 8 == 7 ? 18 : std::array{0, 16, 37, 50, 5}[seed % 5];
    const Tensors arguments = cell.arguments(steps, 1 + seed % 3);
    const Tensors expected = compile(cell.inputs, outputs, {.device = Device::reference()}).call(arguments);
    const auto check = [&](const Configuration& way) {
      const Tensors actual = compile(cell.inputs, outputs, way.options).call(arguments);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        // A gradient is a sum of terms that may cancel, so its error goes with the largest.
        double largest = 1;
        for (const float value : expected[i].values<float>()) largest = std::max<double>(largest, std::abs(value));
        ASSERT_TRUE(close(actual[i], expected[i], 1e-4 * largest)) << "output " << i << ", " << way.name;
      }
    };
    std::ranges::for_each(ways_to_run(), check);
    for_each_grid(check);
  });
}

}  // namespace
}  // namespace gyre::testing
