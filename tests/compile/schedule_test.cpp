// The form of compiled programs, which is what makes them fast, and that they still give the reference's values.
#include "compile/schedule_text.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/layers/layers.hpp"
#include "gyre/layers/registry.hpp"
#include "support/training_graph.hpp"

namespace gyre::testing {
namespace {

class SpelledLstm : public RecurrentLayer {
 public:
  SpelledLstm() : RecurrentLayer(20) { add_state("c"); }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const NeuralVariable both = concat(x, state[0]);
    const NeuralVariable c = sigmoid(forget_(both)) * state[1] + sigmoid(input_(both)) * tanh(candidate_(both));
    return {sigmoid(output_(both)) * tanh(c), c};
  }

  Dense& input_ = add<Dense>("input", size());
  Dense& forget_ = add<Dense>("forget", size());
  Dense& candidate_ = add<Dense>("candidate", size());
  Dense& output_ = add<Dense>("output", size());
};

std::unique_ptr<Layer> layer(const std::string& type, const char* options) {
  if (type == "spelled") return std::make_unique<SpelledLstm>();
  return Registry().make<Layer>(type, Options(Json::parse(options)));
}

constexpr const char* lstm_equations = R"json({"size": 20, "state": ["h", "c"], "step": [
    "c = sigmoid(dense('f', x, h)) * c + sigmoid(dense('i', x, h)) * tanh(dense('g', x, h))",
    "h = sigmoid(dense('o', x, h)) * tanh(c)"]})json";
constexpr const char* gates_apart = R"json({"size": 20, "state": ["h"], "step": [
    "r = sigmoid(dense('rx', x) + dense('rh', h))", "z = sigmoid(dense('zx', x) + dense('zh', h))",
    "h = z * h + (1 - z) * tanh(dense('nx', x) + r * dense('nh', h))"]})json";

TEST(Schedule, EverySpellingHasOneProductForEachStepInEachDirection) {
  const std::vector<std::pair<std::string, const char*>> cells{
      {"lstm", R"({"size": 20})"},
      {"lstm", R"({"size": 20, "peepholes": true})"},
      {"lstm", R"({"size": 20, "layer_norm": true})"},
      {"lstm", R"({"size": 20, "recurrent_dropout": 0.3, "reverse": true})"},
      {"lstm", R"({"size": 20, "zoneout": 0.2})"},
      {"gru", R"({"size": 20})"},
      {"spelled", ""},
      {"cell", lstm_equations},
      {"cell", gates_apart}};
  for (const auto& [type, options] : cells) {
    for (const bool ragged : {false, true}) {
      const std::unique_ptr<Layer> cell = layer(type, options);
      TrainingGraph model([&](const NeuralVariable& x) { return (*cell)(x); }, 7, ragged);
      const Function function = compile(model.inputs, model.outputs);
      SCOPED_TRACE(type + options + "\n" + function.schedule());
      const std::vector<std::string> steps = insides(function.schedule());
      ASSERT_EQ(steps.size(), 2U);  // So the forward loop runs once.
      for (const std::string& step : steps) {
        EXPECT_EQ(count(step, "product"), 1);
        EXPECT_EQ(count(step, "product [20, ") + count(step, ", 20]"), 1);  // Nothing of the input is left in it.
        EXPECT_EQ(count(step, "accumulate"), 0);
      }
      model.expect_agreement(function, 6, 5);
    }
  }
}

TEST(Schedule, AnLstmSpelledByGatesDoesTheSameWorkInAStep) {
  const auto ops_in_steps = [](const std::string& type, const char* options) {
    const std::unique_ptr<Layer> cell = layer(type, options);
    const TrainingGraph model([&](const NeuralVariable& x) { return (*cell)(x); }, 7, false);
    const std::vector<std::string> steps = insides(compile(model.inputs, model.outputs).schedule());
    return count(steps.at(0) + steps.at(1), ", ") + count(steps.at(0) + steps.at(1), "+");
  };
  EXPECT_EQ(ops_in_steps("spelled", ""), ops_in_steps("lstm", R"({"size": 20})"));
  EXPECT_EQ(ops_in_steps("cell", lstm_equations), ops_in_steps("lstm", R"({"size": 20})"));
}

TEST(Schedule, AttentionInAStepRunsRowByRow) {
  for (const char* score : {"additive", "dot"}) {
    for (const bool ragged : {false, true}) {
      Attention attention(Options{{"score", score}, {"size", 9}});
      Dense next(6);
      const auto decoder = [&](const NeuralVariable& x) {
        const Attention::Memory memory = attention.prepare(x, x);
        const auto step = [&](const NeuralVariable& h, const NeuralVariable& input) {
          return tanh(next(concat(input, attention.attend(h, memory).context, h)));
        };
        return scan(step, NeuralVariable(x.graph().zeros(float32, {x.train().shape(1), 6})), x).outputs;
      };
      TrainingGraph model(decoder, 7, ragged);
      const Function function = compile(model.inputs, model.outputs, {.threads = 3});
      SCOPED_TRACE(function.schedule());
      EXPECT_EQ(count(function.schedule(), "step by step"), 0);
      EXPECT_EQ(count(function.schedule(), "loop "), 2);
      EXPECT_EQ(count(function.schedule(), ", 1 row\n"), 0);
      EXPECT_EQ(count(function.schedule(), "9, steps]"), 0) << "the keys are copied to be transposed";
      model.expect_agreement(function, 6, 5);
      model.expect_agreement(function, 19, 40);
    }
  }
}

TEST(Schedule, ABodyThatMixesRowsStillHasItsInputsHoisted) {
  for (const bool ragged : {false, true}) {
    Dense from_input(20);
    Dense from_state(20);
    BatchNorm norm;
    const auto cell = [&](const NeuralVariable& x) {
      const auto step = [&](const NeuralVariable& h, const NeuralVariable& input) {
        return tanh(from_input(input) + norm(from_state(h + 1) * from_input(input)));
      };
      return scan(step, NeuralVariable(x.graph().zeros(float32, {x.train().shape(1), 20})), x).outputs;
    };
    TrainingGraph model(cell, 7, ragged);
    const Function function = compile(model.inputs, model.outputs);
    SCOPED_TRACE(function.schedule());
    ASSERT_EQ(insides(function.schedule()).size(), 2U);
    for (const std::string& step : insides(function.schedule())) EXPECT_EQ(count(step, "product"), 1);
    model.expect_agreement(function, 3, 24);
  }
}

TEST(Schedule, EachPassHasAnEffectAndKeepsTheValues) {
  SpelledLstm cell;
  TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 7, true);
  const std::string with_all = compile(model.inputs, model.outputs).schedule();
  for (bool Passes::* pass : {&Passes::simplify, &Passes::hoist, &Passes::sink, &Passes::merge_products, &Passes::fuse,
                              &Passes::plan_memory}) {
    CompileOptions options;
    options.passes.*pass = false;
    const Function function = compile(model.inputs, model.outputs, options);
    EXPECT_NE(function.schedule(), with_all);
    model.expect_agreement(function, 6, 5);
  }
}

TEST(Schedule, AStateIsStoredOnceForEachStep) {
  RNN cell(20);
  const TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 7, false);
  const std::string schedule = compile(model.inputs, model.outputs).schedule();
  // The output serves the gradient both as each step's result and as the next step's state.
  EXPECT_EQ(count(schedule, "after: store\n"), 1) << schedule;
}

TEST(Schedule, ALossAndItsGradientShareOneBlock) {
  Graph graph;
  const Expr x = graph.input("x", float32, {"steps", "batch", 7});
  const Expr labels = graph.input("labels", int32, {"steps", "batch"});
  Dense head(30);
  const Expr loss = CrossEntropy()(head(NeuralVariable(x)), labels).mean().train();
  const std::string schedule = compile({x, labels}, {loss, grad(loss, x)}).schedule();
  const std::size_t forward = schedule.find("product [7, 30]");
  ASSERT_NE(forward, std::string::npos) << schedule;
  EXPECT_LT(schedule.find("product [30, 7]", forward), schedule.find('\n', forward)) << schedule;
}

TEST(Schedule, PlainDescentOnATableTouchesOnlyTheRowsUsed) {
  Graph graph;
  const Variable table = graph.variable("table", Tensor::full(float32, {5, 2}, 1));
  const Expr rows = graph.input("rows", int32, {"count"});
  const Expr gradient = grad(sum(square(gather(table, rows))), table);
  const Function step = compile({rows}, {}, {.updates = {{table, table - 0.25 * gradient}}});
  EXPECT_EQ(count(step.schedule(), "scatter_add"), 0) << step.schedule();
  EXPECT_EQ(count(step.schedule(), "10 rows"), 0) << step.schedule();
  const Tensor before = table.value();
  step(Tensor::of<std::int32_t>({3, 1, 3}));
  EXPECT_TRUE(close(table.value(), Tensor::of<float>({5, 2}, {1, 1, 0.5, 0.5, 1, 1, 0, 0, 1, 1})));
  EXPECT_TRUE(close(before, Tensor::full(float32, {5, 2}, 1)));
}

}  // namespace
}  // namespace gyre::testing
