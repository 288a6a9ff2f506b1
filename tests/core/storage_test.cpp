#include "core/checks.hpp"
#include "core/loops/loop.hpp"

namespace gyre::testing {
namespace {

/// What the loops of a function keep of their steps: floating stacked outputs, and arrays.
std::vector<Type> histories(const Function& function) {
  std::vector<Type> types;
  for (const Loop* loop : loops_of(function.optimized_outputs())) {
    for (const Loop::Output& output : loop->outputs) {
      if (is_floating(output.value.dtype())) types.push_back(type_of(output.value));
    }
    for (const Loop::Carry& carry : loop->carries) {
      if (type_of(carry.initial).array) types.push_back(type_of(carry.initial));
    }
  }
  return types;
}

TEST(Storage, AFoldWithNoGradientKeepsNoHistory) {
  Graph graph;
  const Expr xs = graph.input("xs", float64, {"steps"});
  EXPECT_TRUE(histories(compile({xs}, {foldr(add, 0.0, xs)})).empty());
  EXPECT_TRUE(histories(compile({xs}, {scan(add, 0.0, xs).carry})).empty());
  EXPECT_EQ(histories(compile({xs}, {scan(add, 0.0, xs).outputs})).size(), 1);
  const auto by_index = [](Expr h, LoopStep& step) { return tanh(h + cast(step.index(), float32)); };
  EXPECT_TRUE(histories(compile({}, {scan(by_index, graph.constant(0.0F), {.steps = 1000}).carry})).empty());
}

TEST(Storage, TheGradientReusesAList) {
  Graph graph;
  const Expr x = graph.input("x", float64, {});
  const auto [v, list] = while_loop([](Expr a, const List&) { return a < 5; },
                                    [](Expr a, const List& seen) { return std::tuple{a * a, seen.push(a)}; },
                                    std::tuple{x, List(graph, float64, {})});
  const Function function = compile({x}, {v, list.stack(), grad(v, x)});
  EXPECT_EQ(histories(function).size(), 1);
  EXPECT_EQ(loops_of(function.optimized_outputs()).size(), 2);
}

TEST(Storage, StoredValuesKeepWhatIsKnownOfTheirShape) {
  for (const std::vector<Axis>& shape : std::vector<std::vector<Axis>>{{}, {2, 3}, {"rows", "columns"}, {"rows", 3}}) {
    Graph graph;
    const Expr x = graph.input("x", float64, shape);
    const Expr y = graph.input("y", float64, shape);
    const auto [v, u] = while_loop([](Expr a, Expr) { return max(a) < 8; },
                                   [](Expr a, Expr b) { return std::tuple{pow(a, b), b}; }, std::tuple{x, y});
    for (const Expr& derivative : {grad(v, x), grad(grad(v, x), x)}) {
      const Function function = compile({x, y}, {derivative});
      EXPECT_FALSE(histories(function).empty());
      for (const Type& type : histories(function)) EXPECT_EQ(to_string(type), to_string(type_of(x)));
    }
  }
}

TEST(Storage, InvariantsAndSequencesAreNeverStacked) {
  Graph graph;
  const Expr xs = graph.input("xs", float32, {"steps", "batch", 5});
  const Expr weight = graph.input("weight", float32, {3, 8});
  const auto step = [&](Expr h, Expr x) { return tanh(linear(concat(x, h), exp(weight))); };
  const Expr last = foldl(step, graph.zeros(float32, {xs.shape(1), 3}), xs);
  const Function function = compile({xs, weight}, {last, grad(last, weight)});
  EXPECT_EQ(loops_of(function.optimized_outputs()).size(), 2);
  for (const Type& type : histories(function)) EXPECT_EQ(to_string(type), "float32[batch, 3]");
}

TEST(Storage, CheckpointsKeepTheSquareRootOfTheSteps) {
  Graph graph;
  const Expr xs = graph.input("xs", float32, {410});
  const Expr start = graph.input("start", float32, {7});
  const auto stored_steps = [&](bool checkpoint) {
    const Expr last = scan([](Expr h, Expr x) { return tanh(h * x); }, start, xs, {.checkpoint = checkpoint}).carry;
    const Function function = compile({xs, start}, {last, grad(last, start)});
    std::int64_t total = 0;
    for (const Loop* loop : loops_of(function.optimized_outputs())) {
      for (const Loop::Output& output : loop->outputs) {
        EXPECT_EQ(output.value.shape(), Shape{7});
        total += loop->steps->value();
      }
    }
    return total;
  };
  EXPECT_GE(stored_steps(false), 410);
  EXPECT_LE(stored_steps(true), 100);
}

}  // namespace
}  // namespace gyre::testing
