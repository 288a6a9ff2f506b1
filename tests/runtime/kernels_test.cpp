// Every kernel, on every vector target that this machine can run, and the generated code that takes its place.
#include "runtime/cpu/kernels.hpp"

#include "runtime/cpu/targets.hpp"
// Highway must be configured first.
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>
#include <set>

#include "gyre/layers/cells.hpp"
#include "runtime/cpu/codegen/generated_code.hpp"
#include "support/training_graph.hpp"

namespace gyre::testing {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

struct Target {
  std::int64_t bit;
  bool is_generated;
};

std::vector<Target> targets() {
  std::vector<Target> all;
  std::set<std::string> instruction_sets{"none"};
  for (const std::int64_t bit : hwy::SupportedAndGeneratedTargets()) {
    all.push_back({bit, false});
    hwy::SetSupportedTargetsForTest(bit);
    if (instruction_sets.insert(cpu::generated_instructions()).second) all.push_back({bit, true});
  }
  hwy::SetSupportedTargetsForTest(0);
  return all;
}

class Kernels : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (!GetParam().is_generated) setenv("GYRE_GENERATE_CODE", "0", 1);
    hwy::SetSupportedTargetsForTest(GetParam().bit);
    ASSERT_STREQ(cpu::row_kernels().target, hwy::TargetName(GetParam().bit));
  }
  void TearDown() override {
    hwy::SetSupportedTargetsForTest(0);
    unsetenv("GYRE_GENERATE_CODE");
  }

  void expect_agreement(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                        const std::vector<Tensor>& arguments) {
    expect_values(inputs, outputs, arguments, compile(inputs, outputs, {.device = Device::reference()}).call(arguments),
                  1e-4);
  }

  /// Code is generated only for constant widths.
  static Axis axis(const char* name, std::int64_t size) { return GetParam().is_generated ? Axis(size) : Axis(name); }

  Graph graph;
  std::mt19937 random{1};
};

INSTANTIATE_TEST_SUITE_P(Targets, Kernels, ::testing::ValuesIn(targets()), [](const auto& target) {
  return hwy::TargetName(target.param.bit) + std::string(target.param.is_generated ? "_generated" : "");
});

/// The largest relative error of `result`, which holds a function's value at each point.
double worst_error(const std::vector<float>& points, const Tensor& result, double (*exact)(double)) {
  const std::span<const float> values = result.values<float>();
  double worst = 0;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const double expected = exact(points[i]);
    const double error = values[i] == expected ? 0 : std::abs(values[i] / expected - 1);
    worst = error <= worst ? worst : std::isnan(error) ? infinity : error;
  }
  return worst;
}

/// From the smallest denormal up to `end`, evenly spaced in their bits.
std::vector<float> floats_below(float end) {
  std::vector<float> points;
  for (std::uint32_t bits = 1; bits < std::bit_cast<std::uint32_t>(end); bits += 9973)
    points.push_back(std::bit_cast<float>(bits));
  return points;
}

TEST_P(Kernels, ExpTanhAndSigmoidKeepTheirStatedBounds) {
  // Floats of every magnitude up to 88, evenly spaced in their bits.
  std::vector<float> points;
  for (auto bits = std::bit_cast<std::uint32_t>(1e-30F); bits < std::bit_cast<std::uint32_t>(88.0F); bits += 4999) {
    points.push_back(std::bit_cast<float>(bits));
    if (points.back() < 86) points.push_back(-points.back());
  }
  const Expr x = graph.input("x", float32, {"count"});
  const std::vector<Tensor> results = compile({x}, {exp(x), tanh(x), sigmoid(x)})(Tensor::of(points));
  EXPECT_LT(worst_error(points, results[0], [](double v) { return std::exp(v); }), 2e-7);
  EXPECT_LT(worst_error(points, results[1], [](double v) { return std::tanh(v); }), 3e-7);
  EXPECT_LT(worst_error(points, results[2], [](double v) { return 1 / (1 + std::exp(-v)); }), 2.5e-7);
}

TEST_P(Kernels, ExtremesGiveTheLimits) {
  const Expr x = graph.input("x", float32, {"count"});
  const std::vector<Tensor> results = compile({x}, {exp(x), tanh(x), sigmoid(x)})(
      Tensor::of<float>({-infinity, -1e30F, -100, 0, 100, 1e30F, infinity, not_a_number}));
  EXPECT_TRUE(close(results[0], Tensor::of<float>({0, 0, 0, 1, infinity, infinity, infinity, not_a_number}), 0));
  EXPECT_TRUE(close(results[1], Tensor::of<float>({-1, -1, -1, 0, 1, 1, 1, not_a_number}), 0));
  EXPECT_TRUE(close(results[2], Tensor::of<float>({0, 0, 0, 0.5, 1, 1, 1, not_a_number}), 0));
}

TEST_P(Kernels, LogarithmsKeepTheirStatedBounds) {
  std::vector<float> points = floats_below(infinity);
  points.insert(points.end(), {std::nextafter(1.0F, 0.0F), 1, std::nextafter(1.0F, 2.0F),
                               std::numeric_limits<float>::min(), std::numeric_limits<float>::max()});
  const Expr x = graph.input("x", float32, {"count"});
  EXPECT_LT(worst_error(points, compile({x}, {log(x)})(Tensor::of(points))[0], [](double v) { return std::log(v); }),
            1.5e-7);
  for (const float point : floats_below(1)) points.push_back(-point);
  points.push_back(std::nextafter(-1.0F, 0.0F));
  EXPECT_LT(
      worst_error(points, compile({x}, {log1p(x)})(Tensor::of(points))[0], [](double v) { return std::log1p(v); }),
      2.5e-7);
}

TEST_P(Kernels, SinAndCosKeepTheirStatedBounds) {
  std::vector<float> points;
  for (const float point : floats_below(infinity)) points.insert(points.end(), {point, -point});
  // The zeros and the peaks, to past where the vector form ends.
  for (int k = 0; k < 30000; ++k) points.push_back(static_cast<float>(k * std::numbers::pi / 2));
  const Expr x = graph.input("x", float32, {"count"});
  const std::vector<Tensor> results = compile({x}, {sin(x), cos(x)})(Tensor::of(points));
  EXPECT_LT(worst_error(points, results[0], [](double v) { return std::sin(v); }), 2e-7);
  EXPECT_LT(worst_error(points, results[1], [](double v) { return std::cos(v); }), 2e-7);
  for (const Tensor& result : results)
    EXPECT_TRUE(std::ranges::all_of(result.values<float>(), [](float y) { return std::abs(y) <= 1; }));
}

TEST_P(Kernels, LogarithmsSinAndCosAreExactAtTheirEdges) {
  const Expr x = graph.input("x", float32, {"count"});
  const Function function = compile({x}, {log(x), log1p(x), sin(x), cos(x)});
  struct Edge {
    std::size_t output;
    float argument;
    float expected;
  };
  std::vector<Edge> edges{{0, 0, -infinity},
                          {0, -0.0F, -infinity},
                          {0, 1, 0},
                          {0, -1, not_a_number},
                          {0, -1e-40F, not_a_number},
                          {0, infinity, infinity},
                          {1, 0, 0},
                          {1, -0.0F, -0.0F},
                          {1, -1, -infinity},
                          {1, std::nextafter(-1.0F, -2.0F), not_a_number},
                          {1, infinity, infinity},
                          {2, 0, 0},
                          {2, -0.0F, -0.0F},
                          {2, infinity, not_a_number},
                          {3, 0, 1},
                          {3, -0.0F, 1},
                          {3, infinity, not_a_number}};
  for (std::size_t output = 0; output < 4; ++output) {
    for (const float argument : {-infinity, not_a_number, -not_a_number})
      edges.push_back({output, argument, not_a_number});
  }
  for (const auto& [output, argument, expected] : edges) {
    // One element has a kernel of its own.
    for (const std::size_t count : {1, 19}) {
      const float actual = function(Tensor::of(std::vector(count, argument)))[output].to_vector<float>().back();
      EXPECT_TRUE(std::isnan(expected) ? std::isnan(actual)
                                       : actual == expected && std::signbit(actual) == std::signbit(expected))
          << "output " << output << " of " << argument << " is " << actual;
    }
  }
}

TEST_P(Kernels, ALargeAngleDoesNotChangeItsNeighbours) {
  const Expr x = graph.input("x", float32, {"count"});
  const Function function = compile({x}, {sin(x), cos(x)});
  std::vector<float> angles = random_tensor(random, float32, {200}, -9, 9).to_vector<float>();
  const std::vector<Tensor> before = function(Tensor::of(angles));
  for (std::size_t i = 1; i < angles.size(); i += 2) angles[i] = 1e9F;
  const std::vector<Tensor> after = function(Tensor::of(angles));
  for (std::size_t output = 0; output < 2; ++output) {
    for (std::size_t i = 0; i < angles.size(); i += 2)
      EXPECT_EQ(after[output].values<float>()[i], before[output].values<float>()[i]);
  }
}

/// The inputs and the outputs.
std::pair<std::vector<Expr>, std::vector<Expr>> every_map_and_reduction(Graph& graph, const Axis& width) {
  const Expr a = graph.input("a", float32, {"rows", "lines", width});
  const Expr b = graph.input("b", float32, {width});
  const Expr c = graph.input("c", float32, {"rows", "lines", 1});
  const Expr i = graph.input("i", int32, {"rows", "lines", 1});
  const Expr flags = graph.input("flags", boolean, {"rows", "lines", width});
  const Expr column = graph.iota(int32, a.shape(2));
  const std::vector<Expr> outputs{-a,
                                  abs(a),
                                  sign(a),
                                  floor(a),
                                  sqrt(a),
                                  rsqrt(a),
                                  log(a),
                                  log1p(a),
                                  sin(a),
                                  cos(a),
                                  erf(a),
                                  pow(a, b),
                                  a * b + c,
                                  sum(a * (b + 1), {2}),
                                  sum((c + 2) * a, {1}),
                                  sum(max(a, {1}, true) * a, {2}),
                                  (c - a) / b,
                                  maximum(a, b),
                                  minimum(c, a),
                                  select(flags, a, c),
                                  a < b,
                                  a <= c || !flags,
                                  a == b && flags,
                                  column < i,
                                  column <= i,
                                  column == i,
                                  cast(i, float32) * a,
                                  grad(tanh(a) * sigmoid(a * c), a),
                                  sum(a, {2}),
                                  sum(a * a, {2}),
                                  max(a, {2}),
                                  sum(a, {1}),
                                  max(a, {1}),
                                  sum(a, {0}),
                                  sum(a, {0, 1}),
                                  sum(b * b),
                                  softmax(a),
                                  concat(a, c, a)};
  return {{a, b, c, i, flags}, outputs};
}

TEST_P(Kernels, MapsAndReductionsAgreeAtEveryWidth) {
  for (const std::int64_t width : {1, 2, 3, 4, 6, 8, 15, 16, 17, 33, 64, 70, 133}) {
    Graph own;
    const auto [inputs, outputs] = every_map_and_reduction(own, axis("width", width));
    for (const bool with_nan : {false, true}) {
      Tensor values = random_tensor(random, float32, {3, 2, width}, -0.9, 2);
      if (with_nan) values.mutable_values<float>()[2 * width - 1] = not_a_number;
      expect_agreement(inputs, outputs,
                       {values, random_tensor(random, float32, {width}, 0.5, 2),
                        random_tensor(random, float32, {3, 2, 1}), random_tensor(random, int32, {3, 2, 1}, -2, 6),
                        random_tensor(random, int32, {3, 2, width}, 0, 2).cast(boolean)});
    }
  }
}

/// Of a product of the given rows, depth and columns, and its gradients.
void expect_right_product(const Sizes& s, const Axis& depth, const Axis& columns, const CompileOptions& options) {
  Graph graph;
  const Expr x = graph.input("x", float32, {"rows", depth});
  const Expr w = graph.input("w", float32, {depth, columns});
  const Expr b = graph.input("b", float32, {columns});
  const Expr y = matmul(x, w) + b;
  std::vector<Expr> outputs = grad(sin(y), {x, w, b});
  outputs.push_back(y);
  std::mt19937 random(1);
  const std::vector<Tensor> arguments{random_tensor(random, float32, {s[0], s[1]}),
                                      random_tensor(random, float32, {s[1], s[2]}, -0.2, 0.2),
                                      random_tensor(random, float32, {s[2]})};
  const std::vector<Tensor> actual = compile({x, w, b}, outputs, options).call(arguments);
  const std::vector<Tensor> expected = compile({x, w, b}, outputs, {.device = Device::reference()}).call(arguments);
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(close(actual[i], expected[i], 2e-4)) << s[0] << " " << s[1] << " " << s[2];
}

TEST(Blas, LargeProductsAgreeInBlocksAndInLoops) {
  const CompileOptions options{.device = {.blas = true}, .threads = 2};
  for (const Sizes& s : {Sizes{0, 200, 200}, {1, 600, 530}, {300, 530, 70}, {40, 260, 307}})
    expect_right_product(s, s[1], s[2], options);
  LSTM cell(Options{{"size", 100}, {"bidirectional", true}});
  TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 90, true);
  const Function function = compile(model.inputs, model.outputs, options);
  model.expect_agreement(function, 9, 5);
  model.expect_agreement(function, 3, 1);
  // Another kernel adds in another order.
  EXPECT_FALSE(close(function.call(model.arguments(9, 5))[0],
                     compile(model.inputs, model.outputs, {.threads = 1}).call(model.arguments(9, 5))[0], 0));
}

TEST_P(Kernels, ProductsAgreeAtEveryShape) {
  std::vector<Sizes> shapes{{0, 3, 4},     {3, 0, 4},      {3, 4, 0},   {1, 600, 530}, {300, 530, 3},
                            {270, 2, 300}, {210, 520, 70}, {2, 9, 150}, {40, 260, 307}};
  for (std::int64_t rows = 1; rows <= 13; ++rows) {
    for (const std::int64_t columns : {1, 4, 16, 23, 48, 64, 70}) shapes.push_back({rows, 5 * rows % 37 + 1, columns});
  }
  for (const Sizes& s : shapes) expect_right_product(s, axis("depth", s[1]), axis("columns", s[2]), {.threads = 2});
}

TEST_P(Kernels, ARaggedLayerAgrees) {
  LSTM cell(Options{{"size", 21}, {"bidirectional", true}, {"peepholes", true}, {"zoneout", 0.2}});
  TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 3, true);
  model.expect_agreement(compile(model.inputs, model.outputs, {.threads = 2}), 30, 19);
}

}  // namespace
}  // namespace gyre::testing
