#include <numeric>

#include "gyre/core/grad.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

static_assert(std::is_copy_constructible_v<NeuralVariable> && !std::is_copy_constructible_v<Dense>);

TEST(Layer, InitialValuesDependOnTheSeedAndTheNameAlone) {
  const auto weight = [](std::uint64_t seed, const char* name, bool after_another) {
    Graph graph(seed);
    const NeuralVariable x(graph.input("x", float32, {"batch", 3}));
    Dense other(2);
    if (after_another) other(x);
    Dense layer(2);
    layer.set_name(name);
    layer(x);
    return layer.parameters()[0].variable.value();
  };
  EXPECT_TRUE(close(weight(1, "a", false), weight(1, "a", true), 0));
  EXPECT_FALSE(close(weight(1, "a", false), weight(2, "a", false)));
  EXPECT_FALSE(close(weight(1, "a", false), weight(1, "b", false)));
}

TEST(Layer, SharesItsParametersBetweenCallsAndNotBetweenLayers) {
  Bench bench;
  const NeuralVariable x = bench.vector(doubles({1, 2}, {1, 2}));
  Dense first(2);
  Dense second(3);
  const NeuralVariable y = second(first(first(x)));
  EXPECT_TRUE(y.train().is(y.test()));
  EXPECT_EQ(names_of(first.parameters()), (std::vector<std::string>{"layer.weight", "layer.bias"}));
  EXPECT_EQ(second.name(), "layer_2");
  expect_error([&] { first(y); }, {"layer.weight", "one width"});
  expect_error([&] { first.set_name("late"); }, {"before the layer's first use"});
  expect_error([&] { first(cast(x, int32)); }, {"embedding"});
  expect_error([&] { first({x, x}); }, {"one input"});
  Bench other;
  expect_error([&] { first(other.vector(doubles({1, 2}, {1, 2}))); }, {"another graph"});
  expect_error([&] { Dense(1 << 24)(NeuralVariable(bench.graph.input("wide", float32, {"batch", 1000}))); }, {"2^30"});
}

TEST(Layer, ABlockIsFrozenAndLoadedAlone) {
  Bench bench;
  Block block("encoder");
  Bias& inner = block.add<Bias>("shift");
  Bias outer;
  const NeuralVariable y = outer(inner(bench.vector(doubles({1, 1}, {1}))));
  block.freeze();
  EXPECT_FALSE(inner.parameters()[0].trainable);
  EXPECT_TRUE(outer.parameters()[0].trainable);
  block.load({{"shift.bias", doubles({1}, {5})}});
  expect_error([&] { block.load({{"shift.bias", doubles({2}, {1, 1})}}); }, {"encoder.shift.bias", "[2]"});
  expect_error([&] { block.load({{"shift.bias", doubles({1}, {1})}, {"extra", 1.0}}); }, {"no parameter \"extra\""});
  expect_error([&] { block.load({}); }, {"lack \"shift.bias\""});
  bench.expect({y.test()}, {doubles({1, 1}, {6})});
}

TEST(BatchNorm, CountsOnlyRealSteps) {
  for (const double p : {0.0, 1e6, missing}) {
    Bench bench;
    BatchNorm layer({{"momentum", 1}, {"epsilon", 1e-12}});
    const NeuralVariable y = clear_padding(layer(bench.sequence(doubles({3, 2, 1}, {1, 5, 3, p, p, p}), {2, 1})));
    const double far = 2 / std::sqrt(8.0 / 3);
    bench.expect({y.train()}, {doubles({3, 2, 1}, {-far, far, 0, 0, 0, 0})});
    bench.run({}, bench.graph.get_updates());
    EXPECT_TRUE(close(bench.variable("layer.running_mean"), doubles({1}, {3})));
    bench.expect({y.test()}, {doubles({3, 2, 1}, {-1, 1, 0, 0, 0, 0})});
  }
}

TEST(BatchNorm, FrozenUsesItsStatisticsAndKeepsThem) {
  Bench bench;
  BatchNorm layer;
  layer.freeze();
  bench.expect({layer(bench.vector(doubles({2, 1}, {1, 5}))).train()}, {doubles({2, 1}, {1, 5})});
  EXPECT_TRUE(bench.graph.get_updates().empty());
}

TEST(Embedding, ThePaddingRowIsZeroAndGetsNoGradient) {
  Bench bench;
  Embedding layer({{"classes", 3}, {"size", 1}, {"padding_index", 1}});
  layer.set_initializers({.weights = init::values(doubles({3, 1}, {4, 5, 6}))});
  const NeuralVariable y = layer(bench.sequence(Tensor::of<int>({4, 1}, {2, 1, 2, 0})));
  bench.expect({y.train(), grad(y.train(), layer.parameters()[0].variable)},
               {doubles({4, 1, 1}, {6, 0, 6, 4}), doubles({3, 1}, {1, 0, 2})});
  bench.arguments[0] = Tensor::of<int>({1, 1}, {3});
  expect_error([&] { bench.value(y.train()); }, {"a label given to"});
}

TEST(Dropout, KeepsTheMeanAndLeavesTestingAlone) {
  Bench bench;
  const NeuralVariable x = bench.vector(Tensor::full(float64, {100, 100}, 3));
  const NeuralVariable y = Dropout(0.25)(x);
  EXPECT_TRUE(y.test().is(x.test()));
  const std::vector<double> values = bench.value(y.train()).to_vector<double>();
  EXPECT_NEAR(std::ranges::count(values, 4.0), 7500, 200);
  EXPECT_EQ(std::ranges::count(values, 4.0) + std::ranges::count(values, 0.0), 10000);
}

TEST(Attention, ADecoderGetsWeightsOverRealStepsOnly) {
  Bench bench;
  const double p = missing;
  const NeuralVariable source = bench.sequence(doubles({3, 2, 1}, {0, p, 1, p, p, p}), {2, 0});
  Attention layer;
  const Attention::Result result =
      layer.attend(bench.vector(doubles({2, 1}, {std::log(3.0), 1})), layer.prepare(source, source));
  bench.expect({result.weights.train(), result.context.train()},
               {doubles({2, 3}, {0.25, 0.75, 0, 0, 0, 0}), doubles({2, 1}, {0.75, 0})});
}

TEST(Joining, RepeatsVectorsAndRefusesWhatDoesNotFit) {
  Bench bench;
  const NeuralVariable x = bench.sequence(doubles({2, 1, 2}, {1, 2, 3, 4}), {2});
  const NeuralVariable v = bench.vector(doubles({1, 1}, {10}));
  const NeuralVariable one = slice(x, -1, 0, 1);
  bench.expect({Concatenate()({v, x}).train(), Add()({one, v, one}).train(), Skip({{"channels", 1}})({one, x}).train()},
               {doubles({2, 1, 3}, {10, 1, 2, 10, 3, 4}), doubles({2, 1, 1}, {12, 16}), doubles({2, 1, 1}, {3, 7})});
  expect_error([&] { Add()({x, one}); }, {"equal widths"});
  expect_error([&] { Skip()({one, x}); }, {"\"channels\""});
  expect_error([&] { Skip({{"channels", 2}})({one, x}); }, {"channels 0 to 1"});
  expect_error([&] { Transpose({{"order", std::vector{1, 0, 2}}})(x); }, {"unequal lengths"});
  expect_error([&] { Reshape({{"shape", 3}})(x); }, {"does not fit"});
  const NeuralVariable shorter = bench.sequence(doubles({2, 1, 2}, {1, 2, 3, 4}), {1});
  expect_error([&] { bench.value(clear_padding(Add()({x, shorter})).train()); }, {"add needs equal lengths"});
}

TEST(Loss, LeavesOutMissingTargets) {
  Bench bench;
  const NeuralVariable y = bench.vector(doubles({3, 1}, {2, 5, 4}));
  const LossValue loss = MeanSquaredError()(y, bench.input(doubles({3, 1}, {1, missing, 2}), {"batch"}));
  const Expr mean = loss.mean().train();
  bench.expect({mean, grad(mean, y.train()), loss.count}, {2.5, doubles({3, 1}, {1, 0, 2}), 2});
  bench.arguments[1] = Tensor::full(float64, {3, 1}, missing);
  bench.expect({mean, grad(mean, y.train()), loss.count}, {0.0, doubles({3, 1}, {0, 0, 0}), 0});
}

TEST(Loss, ErrorToSignalFiltersAlongTheStepsOfEachRow) {
  Bench bench;
  const NeuralVariable y = bench.sequence(doubles({3, 2, 1}, {9, 2, 3, 4, 5, 9}), {3, 2});
  const Expr target = bench.input(doubles({3, 2, 1}, {missing, 1, 2, 4, 2, 7}), {"steps", "batch"});
  const LossValue loss = ErrorToSignal(Options{{"pre_emphasis", 0.5}})(y, target);
  // The rows' errors 1, 3 and 1, 0 become 1, 2.5 and 1, -0.5. Their targets 2, 2 and 1, 4 become 2, 1 and 1, 3.5.
  bench.expect({loss.sum.train(), loss.weight}, {8.5, 18.25 + 4e-10});
}

TEST(Loss, NothingInThePaddingHasAnEffect) {
  for (const TypeFamily::Type& type : builtin_registry().family<Loss>().types) {
    if (type.name == "ctc") continue;  // Its targets have lengths of their own; ctc_test.cpp spoils its padding.
    SCOPED_TRACE(type.name);
    const std::unique_ptr<Loss> loss = make_from<Loss>({{"type", type.name}});
    const bool labels = loss->targets() == Loss::Targets::labels;
    const std::int64_t width = loss->output_size(labels ? 2 : 1, labels);
    const auto results = [&](double padding, int padding_label) {
      std::vector<double> outputs(4 * width, padding);
      std::iota(outputs.begin(), outputs.begin() + width, 0.25);
      Bench bench;
      const NeuralVariable y = bench.sequence(doubles({2, 2, width}, outputs), {1, 0});
      const Tensor target =
          labels ? Tensor::of<int>({2, 2}, {1, padding_label, 0, -1}) : doubles({2, 2, 1}, {1, padding, 0, 0});
      const LossValue value = (*loss)(y, bench.input(target, {"steps", "batch"}));
      return bench.run({value.mean().train(), grad(value.mean().train(), y.train()), value.count});
    };
    const std::vector<Tensor> clean = results(0, 0);
    const std::vector<Tensor> spoiled = results(missing, 1000);
    EXPECT_GT(clean[0].item<double>(), 0);
    EXPECT_EQ(spoiled[2].item<int>(), 1);
    for (std::size_t i = 0; i < clean.size(); ++i) EXPECT_TRUE(close(spoiled[i], clean[i], 0));
  }
}

TEST(Loss, RefusesTargetsThatDoNotFit) {
  Bench bench;
  const NeuralVariable y = bench.vector(doubles({1, 2}, {1, 2}));
  const Expr labels = bench.input(Tensor::of<int>({2}), {"batch"});
  const Expr column = bench.input(doubles({1, 1}, {1}), {"batch"});
  expect_error([&] { MeanSquaredError()(y, column); }, {"never broadcasts"});
  expect_error([&] { MeanSquaredError()(y, labels); }, {"takes numbers"});
  expect_error([&] { bench.value(CrossEntropy()(y, labels).sum.train()); }, {"cross_entropy: a label"});
  expect_error([&] { CrossEntropy({{"class_weights", 1}})(y, labels); }, {"1 class_weights for 2"});
  expect_error([&] { bench.value(BinaryCrossEntropy()(y, y.train()).sum.train()); }, {"from 0 to 1"});
}

TEST(Initializers, HaveTheirMeansAndVariances) {
  struct Case {
    const char* config;
    double mean;
    double variance;
    double largest = 1e9;
  };
  for (const Case& item : std::vector<Case>{
           {R"({"type": "constant", "value": 2})", 2, 0},
           {R"({"type": "uniform", "low": 1, "high": 4})", 2.5, 0.75, 4},
           {R"({"type": "normal", "mean": -1, "deviation": 3})", -1, 9},
           {R"({"type": "xavier", "gain": 2})", 0, 8.0 / 750, std::sqrt(24.0 / 750)},
           {R"({"type": "xavier", "distribution": "normal"})", 0, 2.0 / 750},
           {R"({"type": "he"})", 0, 2.0 / 250},
           {R"({"type": "he", "slope": 1, "distribution": "uniform"})", 0, 1.0 / 250, std::sqrt(3.0 / 250)}}) {
    const std::vector<double> values =
        (*make_from<InitializerType>(Json::parse(item.config)))({100, 50, 5}, 3).to_vector<double>();
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / 25000;
    const double variance = std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / 25000 - mean * mean;
    EXPECT_NEAR(mean, item.mean, 0.03 * std::sqrt(item.variance)) << item.config;
    EXPECT_NEAR(variance, item.variance, 0.04 * item.variance) << item.config;
    EXPECT_LE(std::ranges::max(values), item.largest) << item.config;
  }
}

TEST(Initializers, OrthogonalAndIdentityMatrices) {
  for (const Sizes& shape : {Sizes{3, 5}, Sizes{5, 3}, Sizes{3, 3}}) {
    Bench bench;
    const Expr w = bench.graph.constant(init::orthogonal(2)(shape, 1));
    const Expr gram = shape[0] == 3 ? matmul(w, transpose(w)) : matmul(transpose(w), w);
    EXPECT_TRUE(close(bench.value(gram), doubles({3, 3}, {4, 0, 0, 0, 4, 0, 0, 0, 4}), 1e-12));
  }
  EXPECT_TRUE(close(init::identity(2)({2, 3}, 0), doubles({2, 3}, {2, 0, 0, 0, 2, 0})));
  EXPECT_TRUE(close(init::identity()({2, 2, 3}, 0), doubles({2, 2, 3}, {0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0})));
  expect_error([] { init::orthogonal()({4}, 0); }, {"for matrices"});
}

}  // namespace
}  // namespace gyre::testing
