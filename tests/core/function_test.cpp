#include <pthread.h>

#include <thread>

#include "core/checks.hpp"
#include "gyre/core/print.hpp"
#include "gyre/runtime/nested_function.hpp"

namespace gyre::testing {
namespace {

void run_on_a_small_stack(std::function<void()> task) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 512 * 1024), 0);
  const auto start = [](void* given) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(given))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &task), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

std::size_t count_of(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(NestedFunctions, TakeAndReturnNestsAndOutliveTheirGraph) {
  const auto function = [] {
    Graph graph;
    const Expr a = graph.input("a", float64, {});
    const Expr b = graph.input("b", float64, {"size"});
    return compile(std::map<std::string, Expr>{{"a", a}, {"b", b}}, std::tuple{a * b, Exprs{sum(b), a}});
  }();
  const auto [scaled, others] = function({{"a", 2.0}, {"b", numbers({1, 2})}});
  EXPECT_TRUE(close(scaled, numbers({2, 4})));
  ASSERT_EQ(others.size(), 2);
  EXPECT_TRUE(close(others[0], 3.0));
  expect_error([&] { function({{"a", 2.0}}); }, {"lacks inputs[\"b\"]"});
  expect_error([&] { function({{"a", 2.0}, {"c", 1.0}}); }, {"inputs[\"c\"] in the place of inputs[\"b\"]"});
}

TEST(Functions, OneServesManyThreads) {
  std::mt19937 random(1);
  Graph graph;
  const Expr xs = graph.input("xs", float32, {"steps", "batch", 8});
  const Variable weight = graph.variable("weight", random_tensor(random, float32, {8, 16}, -0.3, 0.3));
  const auto step = [&](Expr h, Expr x) { return tanh(linear(concat(x, h), weight)); };
  const Expr last = foldl(step, graph.zeros(float32, {xs.shape(1), 8}), xs);
  const Exprs outputs{last, grad(last, weight)};
  for (const Configuration& configuration : configurations()) {
    const Function function = compile({xs}, outputs, configuration.options);
    std::vector<std::jthread> threads;
    for (int i = 0; i < 6; ++i) {
      const Tensor input = random_tensor(random, float32, {3 + i, 1 + 3 * i, 8});
      const Tensors expected = compile({xs}, outputs, {.device = Device::reference()})(input);
      threads.emplace_back([&function, input, expected] {
        for (int call = 0; call < 30; ++call) {
          const Tensors actual = function(input);
          EXPECT_TRUE(close(actual[0], expected[0], 1e-4));
          EXPECT_TRUE(close(actual[1], expected[1], 1e-4));
        }
      });
    }
  }
}

TEST(SmallStack, RunsAMillionSteps) {
  run_on_a_small_stack([] {
    Graph graph;
    const Expr xs = graph.input("xs", float32, {"steps"});
    const Expr w = graph.input("w", float32, {});
    const Expr last = foldl([&](Expr h, Expr x) { return tanh(w * h + x); }, 0.0F, xs);
    // This input makes 0.5 the fixed point.
    const Tensors results =
        compile({xs, w}, {last, grad(last, w)})(Tensor::full(float32, {1000000}, std::atanh(0.5) - 0.25), 0.5F);
    EXPECT_TRUE(close(results[0], 0.5));
    EXPECT_TRUE(close(results[1], 0.6));
  });
}

TEST(SmallStack, FillsALongArray) {
  run_on_a_small_stack([] {
    Graph graph;
    const Expr xs = graph.input("xs", float64, {"steps", 16});
    const auto write = [](const TensorArray& array, Expr x, LoopStep& step) {
      const Expr& i = step.index();
      return cond(i % 2 == 0, [&] { return array.write(i, x * array.read(i)); }, [&] { return array; });
    };
    const Expr total = sum(foldl(write, TensorArray::unstack(xs), xs).stack());
    const Tensors results = compile({xs}, {total, mean(grad(total, xs))})(Tensor::full(float64, {50000, 16}, 3));
    EXPECT_TRUE(close(results[0], 50000.0 * 16 * 6));
    EXPECT_TRUE(close(results[1], 3.5));
  });
}

TEST(SmallStack, BuildsCompilesPrintsAndFreesALongChain) {
  run_on_a_small_stack([] {
    constexpr int links = 5000;
    Graph graph;
    const Expr x = graph.input("x", float32, {});
    const auto chain = [&](auto v) {
      for (int i = 0; i < links; ++i) v = v + x;
      return v;
    };
    const Expr y =
        chain(scan([&](const NeuralVariable& v) { return chain(v); }, NeuralVariable(x), {.steps = 2}).carry.train());
    expect_values({x}, {y, grad(y, x)}, {1.0F}, {3 * links + 1, 3 * links + 1});
    EXPECT_EQ(count_of(to_text({y}), "= add"), 2 * links);
    EXPECT_EQ(count_of(to_graphviz({y}), "= add"), 2 * links);
  });
}

TEST(SmallStack, NestsLoopsToTheLimit) {
  run_on_a_small_stack([] {
    Graph graph;
    const Expr x = graph.input("x", float64, {});
    const std::function<Expr(Expr, int)> nest = [&](Expr v, int depth) {
      return depth == 0 ? v * x : scan([&](Expr inner) { return nest(inner, depth - 1); }, v, {.steps = 1}).carry;
    };
    const Expr y = nest(x, 32);
    expect_values({x}, {y}, {3.0}, {9.0});
    expect_values({x}, {grad(nest(x, 8), x)}, {3.0}, {6.0});
    expect_error([&] { grad(nest(x, 9), x); }, {"8 axes"});
    expect_error([&] { nest(x, 33); }, {"32 deep"});
  });
}

TEST(Printing, ShowsEachBodyInsideItsLoop) {
  Graph graph;
  const Expr xs = graph.input("xs", float64, {3});
  const Expr w = graph.input("w", float64, {});
  const Expr last = foldr([](Expr h, Expr x) { return h * x; }, w, xs, {.name = "product"});
  std::string text = to_text({last});
  // The numbers of the nodes are not promised.
  for (std::size_t at = text.find('%'); at != std::string::npos; at = text.find('%', at + 1)) {
    text.erase(at + 1, text.find_first_not_of("0123456789", at + 1) - at - 1);
  }
  EXPECT_EQ(text, R"(%: float64[3] = input "xs"
%: float64[] = input "w"
%.0: float64[], %.1: int64[] = loop "product" steps=3 reverse
  %: int64[] = index
  %: float64[] = carry from %
  %: float64[] = element from %
  %: float64[] = multiply % %
  next % = %
return %.0
)");
  const Function function = compile({xs, w}, {grad(last, w)});
  EXPECT_EQ(count_of(to_text(function.optimized_outputs()), "loop \"product gradient\""), 1);
  EXPECT_EQ(count_of(to_graphviz({last}), "subgraph cluster_"), 1);
  EXPECT_EQ(count_of(to_graphviz({last}), " -> "), 7);
}

TEST(Printing, NamesStayText) {
  Graph graph;
  const std::string name = "a\"];\nb -> c \\N &lt;";
  const Expr last = foldl(add, graph.input(name, float64, {name}), {.name = name});
  const std::string dot = to_graphviz({last});
  EXPECT_EQ(count_of(dot, "\nb -> c"), 0);
  EXPECT_EQ(count_of(dot, "a\"];"), 0);
  EXPECT_EQ(count_of(dot, " \\N"), 0);
  EXPECT_EQ(count_of(dot, "&lt;"), 0);
  EXPECT_GT(count_of(dot, "b -> c"), 0);
  EXPECT_EQ(count_of(to_text({last}), "\nb -> c"), 0);
}

}  // namespace
}  // namespace gyre::testing
