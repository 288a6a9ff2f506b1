// Gradients where a function has a corner. The expected values are those of PyTorch 2.16.
#include "gyre/core/grad.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

using Row = std::vector<float>;
using Exprs = std::vector<Expr>;

/// Of the sum of `f`, by each of its arguments, in float32 so that the fused kernels run.
void expect_gradients(const std::function<Expr(const Exprs&)>& f, const std::vector<Row>& arguments,
                      const std::vector<Row>& expected) {
  Bench bench;
  for (const Row& row : arguments) bench.input(Tensor::of({1, std::ssize(row)}, row), {"batch"});
  const Expr total = sum(f(bench.inputs));
  Exprs gradients;
  std::vector<Tensor> values;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    gradients.push_back(grad(total, bench.inputs[i]));
    values.push_back(Tensor::of({1, std::ssize(expected[i])}, expected[i]));
  }
  bench.expect(gradients, values);
}

void expect_layer_gradient(const std::string& config, const Shape& shape, const Row& x, const Row& expected) {
  SCOPED_TRACE(config);
  const auto apply = [&](const Exprs& in) {
    Shape whole = shape;
    whole.insert(whole.begin(), in[0].shape(0));
    return (*layer_from(config))(NeuralVariable(reshape(in[0], whole))).train();
  };
  expect_gradients(apply, {x}, {expected});
}

TEST(Ties, ClampGivesNothingAtANumberAndHalfAtAValue) {
  const Row x{-2, -1, 0, 1, 2};
  expect_gradients([](const Exprs& in) { return clamp(in[0], -1, 1); }, {x}, {{0, 0, 1, 0, 0}});
  expect_gradients([](const Exprs& in) { return clamp(in[0], 1, -1); }, {x}, {{0, 0, 0, 0, 0}});
  expect_gradients([](const Exprs& in) { return clamp(in[0], in[1], in[2]); }, {x, Row(5, -1), Row(5, 1)},
                   {{0, 0.5, 1, 0.5, 0}, {1, 0.5, 0, 0, 0}, {0, 0, 0, 0.5, 1}});
}

TEST(Ties, ACellsClampFollowsTheSameRule) {
  for (const auto& [bounds, expected] :
       {std::pair{"-1, 1", Row{0, 0, 1, 0, 0}}, std::pair{"h - 1, h + 1", Row{0, 0.5, 1, 0.5, 0}}}) {
    const auto cell = [text = std::string(bounds)](const Exprs& in) {
      const Json config{{"type", "cell"}, {"size", 5}, {"step", "h = clamp(x, " + text + ")"}};
      return (*make_from<Layer>(config))(NeuralVariable(expand_dims(in[0], 0))).train();
    };
    expect_gradients(cell, {{-2, -1, 0, 1, 2}}, {expected});
  }
}

TEST(Ties, ExtremaShareEqually) {
  expect_gradients([](const Exprs& in) { return maximum(in[0], in[1]); }, {{1}, {1}}, {{0.5}, {0.5}});
  expect_gradients([](const Exprs& in) { return minimum(in[0], in[1]); }, {{1}, {1}}, {{0.5}, {0.5}});
  const Row shares{0.25, 0.25, 0, 0.25, 0.25};
  expect_gradients([](const Exprs& in) { return max(in[0], {1}); }, {{1, 1, 0, 1, 1}}, {shares});
  expect_gradients([](const Exprs& in) { return min(in[0], {1}); }, {{1, 1, 2, 1, 1}}, {shares});
  const auto pool = [](const Exprs& in) {
    return Pool(Options{{"mode", "max"}})(NeuralVariable(expand_dims(transpose(in[0]), 2))).train();
  };
  expect_gradients(pool, {{1, 1, 0, 1, 1}}, {shares});
}

TEST(Ties, TheFirstPixelOfAWindowTakesAll) {
  expect_layer_gradient(R"({"type": "pool2d", "kernel": 2})", {2, 2, 2}, {0, 1, 1, 1, 3, 2, 3, 3},
                        {0, 1, 0, 0, 1, 0, 0, 0});
}

TEST(Ties, ActivationsAtTheirCorners) {
  expect_gradients([](const Exprs& in) { return abs(in[0]); }, {{0}}, {{0}});
  for (const auto& [type, slope] : std::map<std::string, float>{{"relu", 0},
                                                                {"leaky_relu", 0.01F},
                                                                {"prelu", 0.25},
                                                                {"elu", 1},
                                                                {"selu", 1.7580993F},
                                                                {"softplus", 0.5},
                                                                {"softsign", 1}}) {
    expect_layer_gradient(Json{{"type", type}}.dump(), {1}, {0}, {slope});
  }
  expect_layer_gradient(R"({"type": "hard_sigmoid"})", {3}, {-3, 3, 0}, {0, 0, 1.0F / 6});
  expect_layer_gradient(R"({"type": "hard_tanh"})", {3}, {-1, 1, 0}, {0, 0, 1});
}

TEST(Ties, LossesAtTheirCorners) {
  const auto expect = [](const Json& config, float output, float target, float slope) {
    SCOPED_TRACE(config.dump());
    const auto loss = [&](const Exprs& in) {
      return (*make_from<Loss>(config))(NeuralVariable(in[0]), in[1]).sum.train();
    };
    expect_gradients(loss, {{output}, {target}}, {{slope}});
  };
  expect({{"type", "mae"}}, 0, 0, 0);
  expect({{"type", "huber"}}, 1, 0, 1);
  expect({{"type", "binary_cross_entropy"}}, 0, 1, -0.5);
  expect({{"type", "quantile"}, {"quantiles", 0.9}}, 0, 0, -0.4F);
}

}  // namespace
}  // namespace gyre::testing
