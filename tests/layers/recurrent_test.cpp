#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

using Names = std::vector<std::string>;

/// h' = 0.5 h + x + 1
class Leaky : public RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  State step(const NeuralVariable& x, const State& state) override { return {0.5 * state[0] + x + 1}; }
};

Tensor noise(const Sizes& shape, unsigned seed = 1) {
  std::mt19937 random(seed);
  return random_tensor(random, float64, shape);
}

TEST(Recurrent, PaddingHasNoEffectInEitherDirection) {
  for (const double p : {0.0, 1e6, missing}) {
    Bench bench;
    const NeuralVariable x = bench.sequence(doubles({5, 2, 1}, {1, p, 2, p, 3, p, p, p, p, p}), {3, 0});
    const NeuralVariable start = bench.vector(doubles({2, 1}, {0, 7}));
    Leaky layer({{"size", 1}, {"bidirectional", true}});
    const RecurrentLayer::Result result = layer.run(x, {{start}, {start}});
    const Expr target = bench.graph.zeros(float64, result.sequence.train().shape());
    const LossValue loss = MeanAbsoluteError()(result.sequence, target);
    bench.expect({result.sequence.train()[0], slice(result.sequence.train(), 1, 0, 1), result.last.train(),
                  grad(loss.sum.train(), x.train()), loss.sum.train(), loss.count},
                 {doubles({2, 2}, {2, 4.5, 0, 0}), doubles({5, 1, 2}, {2, 4.5, 4, 5, 6, 4, 0, 0, 0, 0}),
                  doubles({2, 2}, {6, 4.5, 7, 7}), doubles({5, 2, 1}, {2.75, 0, 3, 0, 2.75, 0, 0, 0, 0, 0}), 25.5, 6},
                 0);
  }
}

TEST(Recurrent, ChunksWithCarriedStateEqualOneRun) {
  const std::vector<double> all = noise({1000, 2, 2}).to_vector<double>();
  for (const Configuration& configuration : configurations()) {
    Graph graph;
    const Expr x = graph.input("x", float64, {"steps", "batch", 2});
    LSTM layer({{"size", 3}, {"layers", 2}});
    layer.carry_state();
    const NeuralVariable y = layer(NeuralVariable(x));
    CompileOptions options = configuration.options;
    const Tensor whole = compile({x}, {y.test()}, options)(doubles({1000, 2, 2}, all))[0];
    for (const std::string key : {"training", "test"}) {
      options.updates = graph.get_updates(key);
      const Function function = compile({x}, {key == "test" ? y.test() : y.train()}, options);
      for (const std::int64_t chunk : {1, 7, 333}) {
        for (const Update& update : options.updates) update.variable.reset();
        std::vector<double> joined;
        for (std::int64_t begin = 0; begin < 1000; begin += chunk) {
          const std::int64_t end = std::min<std::int64_t>(begin + chunk, 1000);
          const Tensor part = doubles({end - begin, 2, 2}, {all.begin() + 4 * begin, all.begin() + 4 * end});
          std::ranges::copy(function(part)[0].to_vector<double>(), std::back_inserter(joined));
        }
        EXPECT_TRUE(close(doubles({1000, 2, 3}, joined), whole, 1e-12)) << configuration.name << " " << chunk;
      }
    }
  }
}

TEST(Recurrent, OneUnitOfAGruResetsAfterOrBeforeTheProduct) {
  for (const auto& [reset, expected] : {std::pair{"after", 0.880797}, {"before", 0.952574}}) {
    Bench bench;
    GRU layer({{"size", 1}, {"reset", reset}});
    const NeuralVariable y = layer({bench.sequence(doubles({1, 1, 1}, {0})), bench.vector(doubles({1, 1}, {1}))});
    layer.load({{"weight_ih_l0", doubles({3, 1}, {0, 0, 0})},
                {"weight_hh_l0", doubles({3, 1}, {0, 0, 1})},
                {"bias_ih_l0", doubles({3}, {0, 0, 0})},
                {"bias_hh_l0", doubles({3}, {0, 0, 1})}});
    bench.expect({y.train()}, {doubles({1, 1, 1}, {expected})}, 1e-6);
  }
}

TEST(Recurrent, OneUnitOfAnLstmGivesBothStates) {
  Bench bench;
  LSTM layer({{"size", 1}, {"output", "states"}});
  layer.set_initializers({.weights = init::constant(0), .biases = init::constant(0)});
  const NeuralVariable zero = bench.vector(doubles({1, 1}, {0}));
  const NeuralVariable y = layer({bench.sequence(doubles({1, 1, 1}, {3})), zero, zero + 1});
  bench.graph.find_variable("layer.bias_ih_l0")->set(doubles({4}, {1, 2, 0.5, -1}));
  bench.expect({y.train()}, {doubles({1, 1, 2}, {0.225709, 1.218632})}, 1e-6);
}

TEST(Recurrent, SlstmSurvivesExtremeGates) {
  for (const double size : {-500.0, 500.0}) {
    Bench bench;
    SLSTM layer({{"size", 1}, {"forget_gate", "exp"}});
    const NeuralVariable x = bench.sequence(Tensor::zeros(float32, {3, 1, 1}));
    const NeuralVariable y = layer(x);
    bench.graph.find_variable("layer.weight_hh_l0")->set(Tensor::zeros(float32, {4, 1}));
    bench.graph.find_variable("layer.bias_ih_l0")->set(doubles({4}, {size, 100, 20, 0}).cast(float32));
    bench.expect({y.train(), is_finite(sum(grad(y.train(), x.train())))},
                 {Tensor::full(float32, {3, 1, 1}, 0.5), true});
  }
}

TEST(Recurrent, SingleStepsInALoopEqualTheWholeRun) {
  Bench bench;
  const NeuralVariable x = bench.sequence(noise({4, 3, 2}), {4, 1, 3});
  LSTM layer({{"size", 3}, {"layers", 2}, {"initial_state", "learned"}, {"recurrent_dropout", 0.5}, {"zoneout", 0.2}});
  const auto decode = [&](const RecurrentLayer::Position& position, const NeuralVariable& input) {
    const RecurrentLayer::Advanced next = layer.advance(input, position);
    return Emit{next.position, next.output};
  };
  const NeuralVariable stepped = scan(decode, layer.start(x), x).outputs;
  const std::size_t parameters = layer.parameters().size();
  bench.graph.find_variable("layer.initial_c_l1")->set(doubles({3}, {1, 2, 3}));
  bench.expect({stepped.test()}, {bench.value(layer(x).test())});
  EXPECT_EQ(layer.parameters().size(), parameters);
  EXPECT_FALSE(close(bench.value(stepped.train()), bench.value(stepped.test())));
}

TEST(Recurrent, RecurrentDropoutHoldsOneMaskAndTouchesOnlyProducts) {
  Bench bench;
  const auto layer =
      layer_from(R"j({"type": "cell", "size": 40, "recurrent_dropout": 0.5, "step": "h = h + linear('u', h)"})j");
  layer->set_initializers({.weights = init::identity()});
  const NeuralVariable y =
      (*layer)({bench.sequence(noise({3, 5, 1})), bench.vector(Tensor::full(float64, {5, 40}, 1))});
  // A unit that is kept is tripled at every step, and one that is dropped stays as it is.
  const std::vector<double> last = bench.value(y.train()[-1]).to_vector<double>();
  EXPECT_EQ(std::ranges::count(last, 27.0) + std::ranges::count(last, 1.0), 200);
  EXPECT_NEAR(std::ranges::count(last, 1.0), 100, 30);
  EXPECT_FALSE(std::equal(last.begin(), last.begin() + 40, last.begin() + 40));
  EXPECT_NE(bench.value(y.train()[-1]).to_vector<double>(), last);
  bench.expect({y.test()[-1]}, {Tensor::full(float64, {5, 40}, 8)});

  MinGRU gated({{"size", 2}, {"recurrent_dropout", 0.5}});
  expect_error([&] { gated(y); }, {"recurrent_dropout would have no effect"});
}

/// h' = h + 2 U h, by a loop of its own.
class Pondering : public RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  State step(const NeuralVariable& /*x*/, const State& state) override {
    return {scan([&](const NeuralVariable& total) { return total + u_(state[0]); }, state[0], {.steps = 2}).carry};
  }

  Dense& u_ = add<Dense>("u", Options{{"size", size()}, {"bias", false}});
};

TEST(Recurrent, RecurrentDropoutReachesProductsInAnInnerLoop) {
  Bench bench;
  Pondering layer({{"size", 40}, {"recurrent_dropout", 0.5}});
  layer.set_initializers({.weights = init::identity()});
  const NeuralVariable y = layer({bench.sequence(noise({2, 1, 1})), bench.vector(Tensor::full(float64, {1, 40}, 1))});
  const std::vector<double> last = bench.value(y.train()[-1]).to_vector<double>();
  EXPECT_EQ(std::ranges::count(last, 25.0) + std::ranges::count(last, 1.0), 40);
  EXPECT_NEAR(std::ranges::count(last, 1.0), 20, 12);
  bench.expect({y.test()[-1]}, {Tensor::full(float64, {1, 40}, 9)});
}

/// Two steps of h' = h + U h, as a solver takes them.
class Solving : public RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  State step(const NeuralVariable& /*x*/, const State& state) override {
    return {scan([&](const NeuralVariable& h) { return h + u_(h); }, state[0], {.steps = 2}).carry};
  }

  Dense& u_ = add<Dense>("u", Options{{"size", size()}, {"bias", false}});
};

TEST(Recurrent, RecurrentDropoutAndInitializerFollowTheStateIntoACarry) {
  Bench bench;
  Solving layer({{"size", 40}, {"recurrent_dropout", 0.5}});
  layer.set_initializers({.recurrent_weights = init::identity()});
  const NeuralVariable y = layer({bench.sequence(noise({2, 1, 1})), bench.vector(Tensor::full(float64, {1, 40}, 1))});
  const std::vector<double> last = bench.value(y.train()[-1]).to_vector<double>();
  EXPECT_EQ(std::ranges::count(last, 81.0) + std::ranges::count(last, 1.0), 40);
  EXPECT_NEAR(std::ranges::count(last, 1.0), 20, 12);
  bench.expect({y.test()[-1]}, {Tensor::full(float64, {1, 40}, 16)});
}

TEST(Recurrent, OtherDropoutsAndZoneoutDrawAtEachStep) {
  struct Case {
    Json options;
    double share_of_zeros;
    double in_testing;
  };
  for (const Case& item : std::vector<Case>{{{{"input_dropout", 0.25}}, 0.25, 1},
                                            {{{"dropout", 0.5}, {"layers", 3}}, 0.75, 1},
                                            {{{"zoneout", 0.25}}, 0.25, 0.75}}) {
    Json config = item.options;
    config["type"] = "cell";
    config["size"] = 50;
    config["step"] = "h = x";
    Bench bench;
    const NeuralVariable y = (*make_from<Layer>(config))(bench.sequence(Tensor::full(float64, {2, 20, 50}, 1)));
    const std::vector<Tensor> steps = bench.run({y.train()[0], y.train()[1]});
    EXPECT_NEAR(std::ranges::count(steps[0].values<double>(), 0.0) / 1000.0, item.share_of_zeros, 0.05)
        << config.dump();
    EXPECT_FALSE(close(steps[0], steps[1]));
    bench.expect({y.test()[0]}, {Tensor::full(float64, {20, 50}, item.in_testing)});
  }
}

TEST(Recurrent, BatchNormInACellLeavesFinishedRowsOut) {
  Bench bench;
  const auto layer = layer_from(R"j({"type": "cell", "size": 1, "step": "h = batch_norm('n', x)"})j");
  const double p = missing;
  const NeuralVariable y =
      (*layer)(bench.sequence(doubles({4, 3, 1}, {1, 3, 5, 2, 6, p, 9, p, p, p, p, p}), {3, 2, 1}));
  const double far = std::sqrt(1.5);
  bench.expect({y.train()}, {doubles({4, 3, 1}, {-far, 0, far, -1, 1, 0, 0, 0, 0, 0, 0, 0})});
  for (const Configuration& configuration : configurations()) {
    layer->load({{"n.weight", doubles({1}, {1})},
                 {"n.bias", doubles({1}, {0})},
                 {"n.running_mean", doubles({1}, {0})},
                 {"n.running_var", doubles({1}, {1})}});
    CompileOptions options = configuration.options;
    options.updates = bench.graph.get_updates();
    compile(bench.inputs, {}, options).call(bench.arguments);
    EXPECT_TRUE(close(bench.variable("layer.n.running_mean"), doubles({1}, {0.9 * 0.3 + 0.4})));
    EXPECT_TRUE(close(bench.variable("layer.n.running_var"), doubles({1}, {0.9 * 1.3 + 0.8})));
  }
}

TEST(Recurrent, PartsAreNumberedOnlyWhenThereAreSeveralPasses) {
  Bench bench;
  const NeuralVariable x = bench.sequence(noise({1, 1, 300}));
  const auto single = layer_from(R"j({"type": "cell", "size": 4, "step": "h = dense('a', x, h) * vector('v')"})j");
  single->set_name("rnn");
  (*single)(x);
  EXPECT_EQ(names_of(single->parameters()), (Names{"rnn.a.weight", "rnn.a.bias", "rnn.v"}));
  EXPECT_NEAR(std::ranges::max(bench.variable("rnn.a.weight").to_vector<double>()), 0.5, 0.01);

  const auto both = layer_from(R"j({"type": "cell", "size": 4, "bidirectional": true, "step": "h = linear('a', x)"})j");
  (*both)(x);
  EXPECT_EQ(names_of(both->parameters()), (Names{"layer.a.weight_l0", "layer.a.weight_l0_reverse"}));
}

TEST(Recurrent, ForgetBiasAndRecurrentInitializerSetEachGate) {
  Bench bench;
  LSTM layer({{"size", 2}, {"forget_bias", 3}});
  layer.set_initializers({.biases = init::constant(0.5), .recurrent_weights = init::identity()});
  layer(bench.sequence(noise({1, 1, 1})));
  EXPECT_TRUE(close(bench.variable("layer.bias_ih_l0"), doubles({8}, {0.5, 0.5, 3, 3, 0.5, 0.5, 0.5, 0.5})));
  EXPECT_TRUE(close(bench.variable("layer.bias_hh_l0"), doubles({8}, {0.5, 0.5, 0, 0, 0.5, 0.5, 0.5, 0.5})));
  EXPECT_TRUE(
      close(bench.variable("layer.weight_hh_l0"), doubles({8, 2}, {1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1})));
}

TEST(Recurrent, TheRecurrentInitializerStartsTheColumnsThatMeetAState) {
  Bench bench;
  const auto layer = layer_from(R"j({"type": "cell", "size": 2, "state": ["h", "c"], "step": [
      "f = sigmoid(dense('f', x, h, c))", "c = dense('c', f * h, x)", "h = dense('h', f)"]})j");
  layer->set_initializers({.weights = init::constant(7), .recurrent_weights = init::identity()});
  (*layer)(bench.sequence(noise({1, 1, 1})));
  EXPECT_TRUE(close(bench.variable("layer.f.weight"), doubles({2, 5}, {7, 1, 0, 1, 0, 7, 0, 1, 0, 1})));
  EXPECT_TRUE(close(bench.variable("layer.c.weight"), doubles({2, 3}, {1, 0, 7, 0, 1, 7})));
  EXPECT_TRUE(close(bench.variable("layer.h.weight"), doubles({2, 2}, {7, 7, 7, 7})));
}

TEST(Recurrent, AxesMayHaveAnyNameOrAFixedSize) {
  for (const std::vector<Axis>& axes :
       {std::vector<Axis>{"time", 1, 1}, {"time", "rows", 1}, {2, "rows", 1}, {2, 1, 1}}) {
    Graph graph;
    const Expr x = graph.input("x", float64, axes);
    expect_values({x}, {Pool()(Leaky(1)(NeuralVariable(x))).test()}, {doubles({2, 1, 1}, {1, 2})},
                  {doubles({1, 1}, {3})});
  }
}

TEST(Recurrent, FaultsNameTheirRemedy) {
  Bench bench;
  const NeuralVariable x = bench.sequence(noise({2, 2, 3}));
  expect_error([&] { Leaky(1)(x); }, {"new state \"h\""});
  expect_error([&] { GRU(2)(x[0]); }, {"needs a sequence", "\"steps\""});
  expect_error([&] { GRU(2)({x, x}); }, {"initial state \"h\"", "concatenate"});
  expect_error([&] { GRU({{"size", 2}, {"layer", 2}})(x); }, {"layer", "did you mean \"layers\""});
  expect_error([&] { GRU({{"size", 2}, {"dropout", 0.1}}); }, {"between stacked layers"});
  expect_error([&] { GRU({{"size", 2}, {"reverse", true}}).start(x); }, {"one step at a time"});
  expect_error([&] { LSTM({{"size", 2}, {"zoneout", std::vector{0.1, 0.1, 0.1}}})(x); }, {"zoneout", "2 states"});
}

}  // namespace
}  // namespace gyre::testing
