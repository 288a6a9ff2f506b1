#include "compile/schedule_text.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/ops/int8.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/core/ops.hpp"
#include "model/int8/int8_rewriter.hpp"
#include "support/grids.hpp"

namespace gyre::testing {
namespace {

class Int8Products : public ::testing::Test {
 protected:
  Tensor any(const Sizes& shape) { return random_tensor(random, float32, shape); }
  Expr weight(const Sizes& shape) {
    return graph.variable(std::to_string(graph.variables().size()), random_tensor(random, float32, shape, -0.3, 0.3))
        .stored();
  }

  /// Gives the schedule. The tolerance is far below what rounding the inputs changes.
  std::string expect_as_reference(const Expr& x, const Expr& y, const Tensor& argument) {
    const std::vector<Tensor> expected = compile({x}, {y}, {.device = Device::reference()}).call({argument});
    expect_values({x}, {y}, {argument}, expected, 2e-5);
    for_each_grid([&](const Configuration& way) {
      EXPECT_TRUE(close(compile({x}, {y}, way.options)(argument)[0], expected[0], 2e-5)) << way.name;
    });
    return compile({x}, {y}, {.threads = 1}).schedule();
  }

  /// The states of a recurrence over `x`, with int8 products.
  template <class Step>
  Expr rounded_scan(const Expr& x, std::int64_t size, const Step& step) {
    const auto body = [&](const Expr& h, const Expr& input) {
      const Expr next = step(input, h);
      return Emit{next, next};
    };
    return Int8Rewriter(graph).rewritten(scan(body, graph.zeros(float32, {x.shape(1), size}), x).outputs);
  }

  Graph graph;
  std::mt19937 random{1};
};

TEST_F(Int8Products, GiveWhatTheDefinitionSays) {
  const Expr x = graph.input("x", float32, {"rows", 3});
  // The weights become 127, 2, -4 with a scale of 2, and zeros. The first row becomes 2, -127, 0 with a scale of 1.
  const Expr y = int8_product(x, graph.constant(Tensor::of<float>({2, 3}, {254, 5, -7, 0, 0, 0})));
  expect_values({x}, {y}, {Tensor::of<float>({4, 3}, {1.5, -127, 0.5, 0, 0, 0, 0, 0, 1e20, 1, INFINITY, 1})},
                {Tensor::of<float>({4, 2}, {0, 0, 0, 0, -8e20, 0, NAN, NAN})});
  expect_values({x}, {y}, {Tensor::of<float>({1, 3}, {2.5, 3.5, 127})},
                {Tensor::of<float>({1, 2}, {2 * (2 * 127 + 4 * 2 - 127 * 4), 0})});
  expect_values({x}, {y}, {any({0, 3})}, {any({0, 2})});
}

TEST_F(Int8Products, RoundingTwiceChangesNothing) {
  for (const double size : {1e-35, 1e-3, 1.0, 1e30}) {
    const Tensor weights = random_tensor(random, float32, {500, 9}, -size, size);
    const Int8Lines lines = quantize_lines(weights);
    const Int8Lines again = quantize_lines(dequantize_lines(lines, weights.shape()));
    EXPECT_EQ(again.values, lines.values);
    EXPECT_EQ(again.scales, lines.scales);
    EXPECT_FALSE(is_rounded_to_int8(weights));
  }
}

TEST_F(Int8Products, OtherFormsAreRefused) {
  const Expr x = graph.input("x", float32, {2, 2});
  expect_error([&] { apply(op::matmul, {x, x}, {.ints = {0}, .text = "int8"}); }, {"inner size last"});
  expect_error([&] { apply(op::matmul, {x, x}, {.ints = {1}, .text = "int4"}); }, {"empty or int8"});
  const Expr deep = graph.input("deep", float32, {1, max_int8_depth + 1});
  expect_error([&] { int8_product(deep, deep); }, {"from 1 to 131072"});
}

TEST_F(Int8Products, OutsideLoopsAndForEachHead) {
  const Expr x = graph.input("x", float32, {"batch", 3, 11});
  EXPECT_EQ(count(expect_as_reference(x, int8_product(x, weight({150, 11})) + weight({150}), any({7, 3, 11})), "int8"),
            1);
  for (const Dim& rows : {Dim(1), Dim(5), x.shape(0)}) {
    const Expr fixed = graph.input(message("rows ", rows), float32, {rows, 3, 11});
    const Expr y = Int8Rewriter(graph).rewritten(linear(fixed, weight({3, 20, 11})));
    EXPECT_EQ(count(expect_as_reference(fixed, y, any({rows == 1 ? 1 : 5, 3, 11})), "int8 product"), 1);
  }
}

TEST_F(Int8Products, JoinedInputsAreHoistedAndGatesMerged) {
  const Expr x = graph.input("x", float32, {"steps", "batch", 10});
  const Expr a = weight({12, 22});
  const Expr b = weight({12, 22});
  const Expr y = rounded_scan(x, 12, [&](const Expr& input, const Expr& h) {
    const Expr both = concat(input, h);
    return sigmoid(linear(both, a)) * tanh(linear(both, b));
  });
  const std::string schedule = expect_as_reference(x, y, any({4, 3, 10}));
  EXPECT_EQ(count(schedule, "product"), 2) << schedule;
  EXPECT_EQ(count(schedule, "int8 product [10, 24]"), 1) << schedule;
  EXPECT_EQ(count(insides(schedule).at(0), "int8 product [12, 24]"), 1) << schedule;
}

TEST_F(Int8Products, NoPassChangesWhatSharesAScale) {
  const Expr x = graph.input("x", float32, {"steps", "batch", 9});
  const std::vector<Expr> w{weight({9, 9}), weight({9, 9}), weight({9, 18})};
  const auto body = [&](const Expr& h, const Expr& input) {
    const Expr sum = int8_product(h, w[0]) + int8_product(exp(h), w[1]) + int8_product(concat(input, h), w[2]);
    const Expr next = tanh(sum * linear(h, w[0]) + 1);
    return Emit{next, next};
  };
  expect_as_reference(x, scan(body, graph.zeros(float32, {x.shape(1), 9}), x).outputs, any({4, 3, 9}));
}

TEST_F(Int8Products, AStateTimesWeightsForEachHeadStaysInARowLoop) {
  const Expr x = graph.input("x", float32, {"steps", "batch", 32});
  const Expr w = weight({4, 8, 8});
  const Expr y = rounded_scan(x, 32, [&](const Expr& input, const Expr& h) {
    return tanh(input + reshape(linear(reshape(h, {h.shape(0), 4, 8}), w), h.shape()));
  });
  const std::string schedule = expect_as_reference(x, y, any({4, 3, 32}));
  EXPECT_EQ(count(insides(schedule).at(0), "int8 product"), 1) << schedule;
}

TEST_F(Int8Products, AFlatProgramRoundsItsInputs) {
  const Expr x = graph.input("x", float32, {3, 10});
  Expr y = x;
  for (int layer = 0; layer < 5; ++layer) {
    const Expr weights = graph.constant(dequantize_lines(quantize_lines(any({10, 10})), {10, 10}));
    y = flip(tanh(int8_product(y, weights)), 0);
  }
  EXPECT_EQ(count(expect_as_reference(x, y, any({3, 10})), "flat"), 1);
}

TEST_F(Int8Products, TrainingSeesTheRoundingAndItsGradientDoesNot) {
  const Expr ids = graph.input("ids", int32, {2});
  const Expr table = weight({3, 8});
  const Expr matrix = weight({5, 8});
  const Expr exact = sum(linear(gather(table, ids), matrix));
  const Expr rounded = Int8Rewriter(graph).rewritten(exact);
  const auto on_grid = [&](const Expr& x) {
    const Tensor value = x.node()->attributes.variable.value();
    return graph.constant(dequantize_lines(quantize_lines(value), value.shape()));
  };
  const Expr rows = gather(on_grid(table), ids);
  const Tensor argument = Tensor::of<std::int32_t>({2, 0});
  const std::vector<Expr> plain{sum(linear(rows, on_grid(matrix))), grad(exact, std::vector{table})[0],
                                broadcast_to(sum(rows, {0}), matrix.shape())};
  const std::vector<Expr> gradients = grad(rounded, std::vector{table, matrix});
  expect_values({ids}, {rounded, gradients[0], gradients[1]}, {argument},
                compile({ids}, plain, {.device = Device::reference()}).call({argument}));
}

}  // namespace
}  // namespace gyre::testing
