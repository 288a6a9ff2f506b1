// Cells in C++ with several inputs, images, matrix states and history.

#include "gyre/check/check_layer.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

Tensor draws(const Sizes& shape, unsigned seed = 1) {
  std::mt19937 random(seed);
  return random_tensor(random, float64, shape);
}

/// h' = h + gain * dt * x
class Integrating : public RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    return {state[0] + argument(gain_) * argument(dt_) * x};
  }

  std::size_t dt_ = add_argument("dt");
  std::size_t gain_ = add_argument("gain");
};

TEST(CellArguments, AreSequencesOrStayForAllSteps) {
  Bench bench;
  const double p = missing;
  const NeuralVariable x = bench.sequence(doubles({3, 2, 1}, {1, 4, 2, p, 3, p}), {3, 1});
  const NeuralVariable dt = bench.sequence(doubles({3, 2, 1}, {1, 2, 10, p, 100, p})).with_lengths(x.lengths());
  const NeuralVariable gain = bench.vector(doubles({2, 1}, {1, -1}));
  bench.expect({Integrating(1)({x, dt, gain}).train(), Integrating(1)({gain, dt, gain, gain}).train(),
                Integrating({{"size", 1}, {"layers", 2}, {"output", "last"}})({x, dt, gain}).train(),
                Integrating({{"size", 1}, {"steps", 2}, {"output", "last"}})({gain, gain, gain}).train()},
               {doubles({3, 2, 1}, {1, -8, 21, 0, 321, 0}), doubles({3, 2, 1}, {2, 1, 12, 0, 112, 0}),
                doubles({2, 1}, {32311, 16}), doubles({2, 1}, {2, -2})});

  Integrating layer(1);
  bench.expect({layer.advance(gain, layer.start(gain), {gain + 1, gain}).output.train()}, {doubles({2, 1}, {2, 0})});
  expect_error([&] { layer({x, dt}); }, {"\"gain\" as its input 3", "\"inputs\""});
  expect_error([&] { layer({x, dt, gain, dt}); }, {"input 4 is the initial state \"h\""});
  expect_error([&] { layer({gain, gain, gain}); }, {"needs a sequence"});
  check_layer<Integrating>({{"size", 3}, {"layers", 2}}, {{{}, {.shape = {1}}, {.per_step = false}}});
}

class Convolving : public RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  void adapt_to(const std::vector<Sizes>& inputs) override {
    for (const std::size_t state : {std::size_t{0}, c_}) set_state_shape(state, {size(), inputs[0][1], inputs[0][2]});
  }
  State step(const NeuralVariable& x, const State& state) override {
    const auto c = 0.5 * state[c_] + convolution_(concat({x, state[0]}, 1));
    return {tanh(c), c};
  }

  std::size_t c_ = add_state("c");
  Conv2d& convolution_ = add<Conv2d>("convolution", Options{{"size", size()}, {"kernel", 2}});
};

TEST(CellImages, AreInputsStatesAndOutputs) {
  const CheckOptions video{{{.shape = {2, 2, 3}}}};
  check_layer<Convolving>({{"size", 1}, {"initial_state", "learned"}, {"recurrent_dropout", 0.3}}, video);
  check_layer<Convolving>({{"size", 1}, {"layers", 2}, {"bidirectional", true}, {"output", "last"}}, video);

  Bench bench;
  const NeuralVariable x = bench.sequence(draws({2, 3, 2, 4, 5}));
  Convolving both({{"size", 3}, {"bidirectional", true}, {"output", "states"}});
  EXPECT_EQ(bench.value(both(x).train()).shape(), (Sizes{2, 3, 12, 4, 5}));
  Convolving layer(3);
  const RecurrentLayer::Advanced first = layer.advance(x[0], layer.start(x));
  bench.expect({layer.advance(x[1], first.position).output.train(),
                layer({slice(x, 0, 1, 2), first.output, first.position[1]})[0].train()},
               {bench.value(layer(x)[1].train()), bench.value(layer(x)[1].train())});
  expect_error([&] { GRU(2)(x); }, {"[2, 4, 5]", "flatten"});
}

/// S' = S + outer(x, the x before), and the output is x S' for each head.
class Associating : public RecurrentLayer {
 public:
  explicit Associating(const Options& options) : RecurrentLayer(options) {
    declare_states({{"S", {2, size() / 2, size() / 2}}});
    declare_history({{"earlier", {size()}}});
  }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const auto k = split_heads(x, 2);
    const auto s = state[0] + outer(k, split_heads(state[1], 2));
    return {join_heads(vecmat(k, s)), s, x};
  }
};

TEST(CellMatrices, GiveTheirOutputsLastOutputsAndStates) {
  Bench bench;
  const double p = missing;
  const NeuralVariable x = bench.sequence(doubles({2, 3, 2}, {1, 2, 5, 6, p, p, 3, 4, p, p, p, p}), {2, 1, 0});
  const NeuralVariable start = bench.vector(doubles({3, 2}, {0, 0, 1, 2, 3, 4}));
  const auto run = [&](const Json& config) { return Associating(Options(config))({x, start}).train(); };
  bench.expect(
      {run({{"size", 2}, {"output", "states"}}), run({{"size", 2}, {"output", "last"}, {"bidirectional", true}})},
      {doubles({2, 3, 4}, {0, 0, 0, 0, 5, 12, 1, 2, 0, 0, 0, 0, 9, 32, 3, 8, 0, 0, 0, 0, 0, 0, 0, 0}),
       doubles({3, 4}, {9, 32, 3, 16, 5, 12, 5, 12, 0, 0, 0, 0})});
  // Zoneout keeps half of the old matrix, and none of the old history.
  bench.expect({Associating({{"size", 2}, {"zoneout", 0.5}, {"output", "states"}})(x).test()[1][0]},
               {doubles({4}, {9, 32, 1.5, 4})});
  expect_error([&] { Associating({{"size", 2}, {"recurrent_dropout", 0.5}}); }, {"recurrent_dropout", "zoneout"});
}

TEST(CellMatrices, PassTheChecksWithEveryOption) {
  const CheckOptions::Input wide{.shape = {4}};
  for (const char* options : {R"({"layers": 2, "initial_state": "learned"})", R"({"output": "last"})",
                              R"({"bidirectional": true, "output": "last", "zoneout": 0.3})",
                              R"({"reverse": true, "output": "states", "input_dropout": 0.2})"}) {
    Json config = Json::parse(options);
    config["size"] = 4;
    EXPECT_NO_THROW(check_layer<Associating>(config, {.inputs = {wide}, .device = tested_device()})) << options;
  }
  check_layer<Associating>({{"size", 4}, {"layers", 2}}, {{wide, {.shape = {16}, .per_step = false}}});
  check_layer<Associating>({{"size", 4}}, {{wide, {.shape = {2, 2, 2}, .per_step = false}}});
}

TEST(CellMatrices, SingleStepsEqualTheWholeRun) {
  Bench bench;
  const NeuralVariable x = bench.sequence(draws({4, 3, 4}), {4, 1, 3});
  Associating layer({{"size", 4}, {"layers", 2}});
  const auto decode = [&](const RecurrentLayer::Position& position, const NeuralVariable& input) {
    const RecurrentLayer::Advanced next = layer.advance(input, position);
    return Emit{next.position, next.output};
  };
  bench.expect({scan(decode, layer.start(x), x).outputs.train()}, {bench.value(layer(x).train())});
  expect_error([&] { layer.advance(x[0], {x[0]}); }, {"position"});
}

/// The gradient of a cell's outputs for its input, whose own gradient is a second derivative.
class Sensitivity : public Layer {
 private:
  Expr compute_tensor(const Expr& x) override { return grad(sum(tanh(cell_(NeuralVariable(x)).train())), x); }

  Layer& cell_ = add<Associating>("cell", Options{{"size", 4}});
};

TEST(CellMatrices, HaveSecondDerivatives) {
  check_layer([] { return std::make_unique<Sensitivity>(); }, {.inputs = {{.shape = {4}}}, .ragged = false});
}

}  // namespace
}  // namespace gyre::testing
