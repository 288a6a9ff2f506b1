#include "core/neural/layer_values.hpp"

#include <functional>
#include <limits>

#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/core/print.hpp"
#include "gyre/layers/layers.hpp"
#include "support/backends.hpp"

namespace gyre::testing {
namespace {

/// h = h + w x, with w = 2. `look` sees each new h.
class RunningSum : public RecurrentLayer {
 public:
  using Look = std::function<void(const Layer&, const NeuralVariable& h, const Expr& w)>;

  RunningSum(const Options& options, Look look) : RecurrentLayer(options), look_(std::move(look)) { set_name("rnn"); }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const Expr w = parameter("w", {1}, init::constant(2));
    // A finished row sees zeros, and the 1 would show if it counted.
    const NeuralVariable h = state[0] + x * w;
    look_(*this, h + 1, w);
    return {h};
  }

  Look look_;
};

/// Two rows, 1 2 3 and 4, with NaN as padding. A `RunningSum` looks at 3 7 13 and 9.
class LayerValuesTest : public ::testing::Test {
 protected:
  static constexpr float nan = std::numeric_limits<float>::quiet_NaN();

  void expect(const std::vector<Expr>& outputs, const std::vector<Tensor>& expected) const {
    expect_values({x.train(), x.lengths()}, outputs,
                  {Tensor::of<float>({3, 2, 1}, {1, 4, 2, nan, 3, nan}), Tensor::of<std::int32_t>({3, 1})}, expected);
  }

  std::map<std::string, NamedValue> named() {
    std::map<std::string, NamedValue> all;
    for (const NamedValue& value : named_values(graph, graph.size("batch"))) all[value.name] = value;
    return all;
  }

  std::vector<std::string> names() {
    std::vector<std::string> all;
    for (const auto& [name, value] : named()) all.push_back(name);
    return all;
  }

  static void name_h(const Layer& layer, const NeuralVariable& h, const Expr& /*w*/) { name_value(layer, "h", h); }
  static void penalise_h(const Layer& layer, const NeuralVariable& h, const Expr& /*w*/) {
    add_penalty(layer, concat(h, 3 * h));
  }

  Graph graph;
  NeuralVariable x =
      NeuralVariable(graph.input("x", float32, {"steps", "batch", 1})).with_lengths(graph.input("n", int32, {"batch"}));
};

TEST_F(LayerValuesTest, APenaltyInACellIsItsMeanOverRealSteps) {
  RunningSum cell(Options{{"size", 1}}, penalise_h);
  cell(x);
  const Expr penalty = total_penalty(graph);
  // By w, h has the derivatives 1 3 6 and 4.
  expect({penalty, grad(penalty, cell.parameters()[0].variable)},
         {Tensor(2.0F * (3 + 7 + 13 + 9) / 4), Tensor::of<float>({2.0F * (1 + 3 + 6 + 4) / 4})});
}

TEST_F(LayerValuesTest, EachDirectionAddsItsPenalty) {
  RunningSum(Options{{"size", 1}, {"bidirectional", true}}, penalise_h)(x);
  expect({total_penalty(graph)}, {Tensor(2.0F * (3 + 7 + 13 + 9) / 4 + 2.0F * (7 + 11 + 13 + 9) / 4)});
}

TEST_F(LayerValuesTest, APenaltyOnWeightsNeedsNoRows) {
  RunningSum(Options{{"size", 1}}, [](const Layer& layer, const NeuralVariable&, const Expr& w) {
    add_penalty(layer, NeuralVariable(sum(square(w))));
  })(x);
  expect({total_penalty(graph)}, {Tensor(4.0F)});
}

TEST_F(LayerValuesTest, APenaltyThatMixesFinishedRowsIsRefused) {
  RunningSum cell(Options{{"size", 1}},
                  [](const Layer& layer, const NeuralVariable& h, const Expr&) { add_penalty(layer, mean(h)); });
  expect_error([&] { cell(x); }, {"rnn", "padding would count", "[batch, ...]"});
}

TEST_F(LayerValuesTest, ValuesLeaveInnerLoops) {
  RunningSum(Options{{"size", 1}}, [](const Layer& layer, const NeuralVariable& h, const Expr&) {
    const auto doubled = [&](const NeuralVariable& value) {
      add_penalty(layer, value);
      name_value(layer, "inner", value);
      return 2 * value;
    };
    scan(doubled, h, {.steps = 2});
  })(x);
  expect(
      {total_penalty(graph), named().at("rnn.inner").value},
      {Tensor(1.5F * (3 + 7 + 13 + 9) / 4), Tensor::of<float>({3, 2, 2, 1}, {3, 6, 9, 18, 7, 14, 0, 0, 13, 26, 0, 0})});
}

TEST_F(LayerValuesTest, OnlyTheBranchTakenCounts) {
  Dense owner(1);
  const NeuralVariable first = x[0].with_lengths({});
  const auto branch = [&](const std::string& name, double factor) {
    return [&, name, factor] {
      add_penalty(owner, factor * first);
      name_value(owner, name, factor * first);
      return x[0].with_lengths({});
    };
  };
  cond(sum(first) > 0, branch("taken", 2), branch("other", 100));
  expect({total_penalty(graph), named().at("taken").value, named().at("other").value},
         {Tensor(5.0F), Tensor::of<float>({2, 1}, {2, 8}), Tensor::of<float>({2, 1}, {0, 0})});
}

class Shifted : public Layer {
  Expr compute_tensor(const Expr& x) override {
    add_penalty(*this, NeuralVariable(x + 1));
    name_value(*this, "y", NeuralVariable(x + 1));
    return x + 1;
  }
};

TEST_F(LayerValuesTest, ALayerOfTensorsPenalisesItsTrainSideAndShowsItsTestSide) {
  Shifted layer;
  layer.set_name("shift");
  layer(NeuralVariable(x.train(), 10 * x.train(), x.lengths()));
  EXPECT_EQ(names(), (std::vector<std::string>{"shift", "shift.y"}));
  EXPECT_TRUE(named().at("shift.y").lengths.is(x.lengths()));
  expect({total_penalty(graph), named().at("shift.y").value},
         {Tensor((2.0F + 3 + 4 + 5) / 4), Tensor::of<float>({3, 2, 1}, {11, 41, 21, 1, 31, 1})});
}

TEST_F(LayerValuesTest, ANamedValueOfACellIsStackedWithoutDropout) {
  RunningSum(Options{{"size", 1}, {"input_dropout", 0.5}, {"output", "last"}}, name_h)(x);
  const std::map<std::string, NamedValue> all = named();
  EXPECT_TRUE(all.at("rnn.h").per_step && all.at("rnn.h").lengths.is(x.lengths()));
  EXPECT_FALSE(all.at("rnn").per_step);
  expect({all.at("rnn.h").value, all.at("rnn").value},
         {Tensor::of<float>({3, 2, 1}, {3, 9, 7, 0, 13, 0}), Tensor::of<float>({2, 1}, {12, 8})});
}

TEST_F(LayerValuesTest, AValueWithoutRowsIsShownForEachExample) {
  RunningSum(Options{{"size", 1}}, [](const Layer& layer, const NeuralVariable&, const Expr& w) {
    name_value(layer, "rate", NeuralVariable(-w));
  })(x);
  expect({named().at("rnn.rate").value}, {Tensor::of<float>({3, 2, 1}, {-2, -2, -2, 0, -2, 0})});
}

TEST_F(LayerValuesTest, PassesAndCallsHaveNamesOfTheirOwn) {
  RunningSum cell(Options{{"size", 1}, {"bidirectional", true}}, name_h);
  cell(x);
  cell(x);
  EXPECT_EQ(names(), (std::vector<std::string>{"rnn", "rnn.h_l0", "rnn.h_l0_2", "rnn.h_l0_reverse",
                                               "rnn.h_l0_reverse_2", "rnn_2"}));
  expect({named().at("rnn.h_l0_reverse").value}, {Tensor::of<float>({3, 2, 1}, {13, 9, 11, 0, 7, 0})});
}

TEST_F(LayerValuesTest, ALayerThatTakesItsNameLateGivesItToAllItsParts) {
  Chain chain;
  chain.add<Shifted>("shift");
  chain.add<Dense>("head", 1);
  chain(x);
  EXPECT_EQ(names(), (std::vector<std::string>{"layer", "layer.head", "layer.shift", "layer.shift.y"}));
}

TEST_F(LayerValuesTest, NamingAValueLeavesTheOutputsGraphAsItWas) {
  const auto output_text = [](const RunningSum::Look& look) {
    Graph own;
    const NeuralVariable input(own.input("x", float32, {"steps", "batch", 1}));
    const Expr y = RunningSum(Options{{"size", 1}}, look)(input).test();
    named_values(own, own.size("batch"));
    return to_text({y});
  };
  EXPECT_EQ(output_text(name_h), output_text([](const Layer&, const NeuralVariable&, const Expr&) {}));
}

}  // namespace
}  // namespace gyre::testing
