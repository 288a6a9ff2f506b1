// Which form a loop takes, what its plan is for cells with heads and matrix states, and why it stays slow if it does.
#include <algorithm>
#include <regex>

#include "compile/schedule_text.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/layers/layers.hpp"
#include "gyre/layers/zoo.hpp"
#include "runtime/cpu/codegen/generated_code.hpp"
#include "runtime/slow_loops.hpp"
#include "support/training_graph.hpp"

namespace gyre::testing {
namespace {

using Exprs = std::vector<Expr>;
using Tensors = std::vector<Tensor>;
using Value = NeuralVariable;
enum class Spelling : std::uint8_t { sums, products, flat };

class DeltaRule : public RecurrentLayer {
 public:
  explicit DeltaRule(Spelling spelling, const Options& options = {{"size", 128}})
      : RecurrentLayer(options), spelling_(spelling) {
    declare_states({{"S", spelling == Spelling::flat ? Sizes{4 * 32 * 32} : Sizes{4, 32, 32}}});
  }

 private:
  State step(const Value& x, const State& state) override {
    const bool by_products = spelling_ == Spelling::products;
    const auto read = [&](const Value& key, const Value& s) {
      return by_products ? squeeze(matmul(expand_dims(key, -2), s), -2) : vecmat(key, s);
    };
    const Value k = normalize(split_heads(key_(x), 4));
    const Shape& stored = state[0].train().shape();
    Value s = reshape(sigmoid(decay_(x)), {stored[0], 4, 1, 1}) * reshape(state[0], {stored[0], 4, 32, 32});
    const Value change = split_heads(value_(x), 4) - read(k, s);
    s = s + (by_products ? matmul(expand_dims(k, -1), expand_dims(change, -2)) : outer(k, change));
    return {join_heads(read(split_heads(query_(x), 4), s)), reshape(s, stored)};
  }

  Spelling spelling_;
  Dense& query_ = add<Dense>("query", size());
  Dense& key_ = add<Dense>("key", size());
  Dense& value_ = add<Dense>("value", size());
  Dense& decay_ = add<Dense>("decay", 4);
};

/// The passes over a head's matrix in each step of each loop, with the ops of each in no order.
std::vector<std::vector<std::string>> matrix_passes(const std::string& schedule) {
  std::vector<std::vector<std::string>> passes;
  const std::regex region(R"(([a-z_+]+) \[32, 32\])");
  const std::regex name("[a-z_]+");
  for (std::sregex_iterator found(schedule.begin(), schedule.end(), region), end; found != end; ++found) {
    const std::string ops = (*found)[1];
    std::ranges::sort(
        passes.emplace_back(std::sregex_token_iterator(ops.begin(), ops.end(), name), std::sregex_token_iterator()));
  }
  return passes;
}

TEST(Heads, EverySpellingOfACellGetsTheSamePlan) {
  for (const bool ragged : {false, true}) {
    std::vector<std::vector<std::string>> first;
    for (const Spelling spelling : {Spelling::sums, Spelling::products, Spelling::flat}) {
      DeltaRule cell(spelling);
      TrainingGraph model([&](const Value& x) { return cell(x); }, 7, ragged);
      const Function function = compile(model.inputs, model.outputs);
      const std::string schedule = function.schedule();
      SCOPED_TRACE(schedule);
      EXPECT_EQ(count(schedule, "batch rows of 4 groups"), 2);
      EXPECT_EQ(count(schedule, "checkpoint: "), 2);
      EXPECT_EQ(count(schedule, "recompute: "), 1);
      for (const std::string& step : insides(schedule)) EXPECT_EQ(count(step, "product"), 0);
      if (first.empty()) first = matrix_passes(schedule);
      EXPECT_EQ(matrix_passes(schedule), first);
      // Two passes forwards, one to recompute, and two backwards.
      EXPECT_EQ(first.size(), cpu::generates_code() ? 5U : 0U);
      model.expect_agreement(function, 35, 3);
    }
  }
}

TEST(Heads, OneLongRowIsSharedAmongThreadsInBothDirections) {
  DeltaRule cell(Spelling::sums, {{"size", 128}, {"bidirectional", true}});
  TrainingGraph model([&](const Value& x) { return cell(x); }, 7, true);
  for (const int threads : {2, 3, 8}) {
    const Function function = compile(model.inputs, model.outputs, {.threads = threads});
    model.expect_agreement(function, 150, 1);
    model.expect_agreement(function, 20, 3);
  }
}

TEST(Heads, ZoneoutKeepsTheFastFormBesideAGradientThatNeedsNoState) {
  for (const bool ragged : {false, true}) {
    zoo::MLSTM cell(Options{{"size", 6}, {"heads", 2}, {"zoneout", 0.2}});
    TrainingGraph model([&](const Value& x) { return cell(x); }, 3, ragged);
    const Function function = compile(model.inputs, model.outputs);
    EXPECT_EQ(slow_loops(function), std::vector<std::string>());
    model.expect_agreement(function, 6, 5);
  }
}

/// Compares generated and interpreted code with the reference back end, on random arguments of these shapes.
void expect_groups_agree(const Exprs& inputs, const Exprs& outputs, const std::vector<Sizes>& shapes) {
  std::mt19937 random(1);
  Tensors arguments;
  for (const Sizes& shape : shapes) arguments.push_back(random_tensor(random, float32, shape, -0.9, 0.9));
  const Tensors expected = compile(inputs, outputs, {.device = Device::reference()}).call(arguments);
  for (const bool generated : {true, false}) {
    CompileOptions options;
    options.passes.generate_code = generated;
    const Function function = compile(inputs, outputs, options);
    SCOPED_TRACE(function.schedule());
    EXPECT_GT(count(function.schedule(), " groups"), 0);
    const Tensors actual = function.call(arguments);
    for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-3)) << "output " << i;
  }
}

TEST(Heads, GroupsOfAMiddleAxisWriteTheirOwnSums) {
  Graph graph;
  const Expr x = graph.input("x", float32, {"steps", "batch", 8, 8, 64});
  const Expr start = graph.input("start", float32, {"batch", 8, 8, 64});
  const auto step = [](const Expr& state, const Expr& element) {
    return Emit{state + element, Exprs{sum(state, {3}), sum(state, {1}), max(state, {3})}};
  };
  const auto [last, sums] = scan(step, start, x);
  expect_groups_agree({x, start}, sums, {{5, 3, 8, 8, 64}, {3, 8, 8, 64}});
}

TEST(Heads, GroupsOfChannelsAddToTheirOwnColumnsOfAGradient) {
  Graph graph;
  const Expr x = graph.input("x", float32, {"steps", "batch", 1, 64});
  const Expr start = graph.input("start", float32, {"batch", 16, 64});
  const Expr decay = graph.input("decay", float32, {16, 64});
  const auto step = [&](const Expr& state, const Expr& element) { return Emit{state * decay + element, element}; };
  const auto [last, unused] = scan(step, start, x);
  expect_groups_agree({x, start, decay}, grad(sum(last * last), Exprs{decay, x}),
                      {{5, 3, 1, 64}, {3, 16, 64}, {16, 64}});
}

TEST(Heads, BlockDiagonalWeightsCostOnlyTheirBlocks) {
  for (const bool ragged : {false, true}) {
    SLSTM cell(Options{{"size", 128}, {"heads", 4}});
    TrainingGraph model([&](const Value& x) { return cell(x); }, 7, ragged);
    const Function function = compile(model.inputs, model.outputs, {.threads = 4});
    const std::string schedule = function.schedule();
    SCOPED_TRACE(schedule);
    EXPECT_EQ(count(schedule, "batch rows of 4 groups"), 2);
    ASSERT_EQ(insides(schedule).size(), 2U);
    EXPECT_EQ(count(insides(schedule)[0], "product"), count(insides(schedule)[0], "product [1, 32, 128]"));
    EXPECT_EQ(count(insides(schedule)[1], "product [1, 128, 32]"), 1);
    EXPECT_EQ(count(schedule, "accumulate_outer [4, 128, 32]"), 1);
    model.expect_agreement(function, 6, 5);
    model.expect_agreement(function, 40, 1);
  }
}

/// The outputs of a loop over `x` whose state of 20 units starts at zero.
Value scan_of(const Value& x, const std::function<Value(const Value& h, const Value& input)>& step) {
  return scan(step, Value(x.graph().zeros(float32, {x.train().shape(1), 20})), x, {.name = "cell"}).outputs;
}

TEST(Forms, ASolverWithAFixedNumberOfStepsIsWrittenOut) {
  for (const bool ragged : {false, true}) {
    Dense from_input(20);
    Dense from_state(20);
    const auto step = [&](const Value& h, const Value& input) {
      const Value drive = from_input(input);
      return scan([&](const Value& v) { return v + 0.25 * (tanh(from_state(v) + drive) - v); }, h, {.steps = 4}).carry;
    };
    TrainingGraph model([&](const Value& x) { return scan_of(x, step); }, 7, ragged);
    const Function function = compile(model.inputs, model.outputs);
    SCOPED_TRACE(function.schedule());
    EXPECT_EQ(count(function.schedule(), "because"), 0);
    // With lengths, the gradient has a forward loop of its own, whose solver knows the finished rows.
    ASSERT_EQ(insides(function.schedule()).size(), ragged ? 3U : 2U);
    for (const std::string& inside : insides(function.schedule())) EXPECT_EQ(count(inside, "product"), 4);
    model.expect_agreement(function, 6, 5);
  }
}

TEST(Forms, AProductBetweenTwoRecurrencesLeavesTheSteps) {
  for (const bool ragged : {false, true}) {
    for (const bool reverse : {false, true}) {
      Dense first(20);
      Dense second(20);
      const auto cell = [&](const Value& x) {
        const auto step = [&](const std::vector<Value>& state, const Value& input) {
          const Value u = first(input);
          const Value h = tanh(0.5 * state[0] + second(sigmoid(u + state[1] * state[2])));
          return Emit{std::vector<Value>{h, u, state[1]}, h};
        };
        const Value zeros(x.graph().zeros(float32, {x.train().shape(1), 20}));
        return scan(step, std::vector<Value>(3, zeros), x, {.reverse = reverse}).outputs;
      };
      TrainingGraph model(cell, 7, ragged);
      const Function function = compile(model.inputs, model.outputs, {.threads = 2});
      SCOPED_TRACE(function.schedule());
      for (const std::string& inside : insides(function.schedule())) EXPECT_EQ(count(inside, "product"), 0);
      EXPECT_EQ(count(function.schedule(), "product [7, 20]"), 1);
      EXPECT_EQ(count(function.schedule(), "product [20, 20]"), 2);
      model.expect_agreement(function, 6, 5);
      model.expect_agreement(function, 300, 12);
    }
  }
}

TEST(Forms, TheCtcLoopRunsRowByRow) {
  Graph graph;
  const Expr logits = graph.input("logits", float32, {"steps", "batch", 5});
  const Expr labels = graph.input("labels", int32, {"label_steps", "batch"});
  const Expr loss = CTC()(Value(logits), labels).mean().train();
  const std::string schedule = compile({logits, labels}, {loss, grad(loss, logits)}).schedule();
  EXPECT_EQ(count(schedule, "because"), 0) << schedule;
  EXPECT_EQ(insides(schedule).size(), 2U) << schedule;
}

TEST(Forms, ALoopThatStaysSlowSaysWhyAndHasItsProductsMovedOut) {
  for (const bool ragged : {false, true}) {
    Dense from_input(20);
    Dense from_state(20);
    const auto step = [&](const Value& h, const Value& input) {
      return tanh(from_input(input) + from_state(flip(h, -1)));
    };
    TrainingGraph model([&](const Value& x) { return scan_of(x, step); }, 7, ragged);
    const Function function = compile(model.inputs, model.outputs);
    const std::string schedule = function.schedule();
    SCOPED_TRACE(schedule);
    EXPECT_EQ(count(schedule, "loop cell, step by step, because the op flip"), 1);
    EXPECT_EQ(count(schedule, "outer_sum"), 0);
    EXPECT_TRUE(std::regex_search(schedule, std::regex(R"(after: .*product \[7, 20\])")));
    EXPECT_TRUE(std::regex_search(schedule, std::regex(R"(after: .*accumulate_outer \[20, 20\])")));
    EXPECT_EQ(count(schedule, "product [7, 20]"), 1);
    ASSERT_EQ(slow_loops(function).size(), 2U);
    EXPECT_EQ(count(slow_loops(function)[0], "before or after the loop"), 1);
    model.expect_agreement(function, 6, 5);
  }
}

TEST(Forms, EachObstacleIsNamedWithItsRemedy) {
  using Step = std::function<Value(const Value& h, const Value& input)>;
  const std::vector<std::pair<Step, std::vector<std::string>>> cases{
      {[](const Value& h, const Value& x) { return x + h - mean(h, {0}); },
       {"one thread", "op sum", "across axis 0", "each row to itself"}},
      {[](const Value& h, const Value& x) { return x + cast(argmax(h, 1), float32) * h; },
       {"op argmax", "compare with max"}},
      {[](const Value& h, const Value& x) { return x + cast(tanh(cast(h, float64)), float32); },
       {"op cast", "in float32"}},
      {[](const Value& h, const Value& x) {
         return scan([&](const Value& v) { return tanh(v + x); }, h, {.name = "solver", .steps = 99}).carry;
       },
       {"the loop 'solver'", "at most 32"}}};
  for (const auto& [step, words] : cases) {
    Graph graph;
    const Expr x = graph.input("x", float32, {"steps", "batch", 20});
    const std::vector<std::string> found = slow_loops(compile({x}, {scan_of(Value(x), step).train()}));
    ASSERT_EQ(found.size(), 1U) << words[0];
    for (const std::string& word : words) EXPECT_EQ(count(found[0], word), 1) << word << " is not in: " << found[0];
  }
}

}  // namespace
}  // namespace gyre::testing
