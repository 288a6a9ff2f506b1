#include <sstream>

#include "core/checks.hpp"

namespace gyre::testing {
namespace {

auto below(double bound) {
  return [bound](const Expr& v) { return v < bound; };
}
Expr squared(const Expr& v) { return v * v; }

class WhileLoop : public ::testing::Test {
 protected:
  Graph graph;
  Expr x = graph.input("x", float64, {});
  Expr y = graph.input("y", float64, {});

  void expect_orders(Expr value, const Tensors& expected) {
    Exprs orders{value};
    while (orders.size() < expected.size()) orders.push_back(grad(orders.back(), x));
    expect_values({x}, orders, {2.0}, expected);
  }
};

TEST(Interface, TheLoopExamplePrintsItsComment) {
  ::testing::internal::CaptureStdout();
  // clang-format off
  gyre::Graph graph;
  auto x = graph.input("x", gyre::float64, {});
  auto y = gyre::while_loop([](gyre::Expr v) { return v < 8; }, [](gyre::Expr v) { return v * v; }, x);
  auto dy = gyre::grad(y, x);
  auto f = gyre::compile({x}, {y, dy, gyre::grad(dy, x)});
  for (const gyre::Tensor& t : f(2.0)) std::cout << t.item<double>() << ' ';  // 16 32 48
  // clang-format on
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "16 32 48 ");
}

TEST_F(WhileLoop, Squares) {
  expect_orders(while_loop(below(8), squared, x), {16.0, 32.0, 48.0, 48.0, 24.0});
  expect_orders(while_loop(below(8), [](Expr v) { return pow(v, 2); }, x), {16.0, 32.0, 48.0});
  expect_orders(while_loop(below(8), [](Expr v) { return identity(v) * identity(v); }, x), {16.0, 32.0, 48.0});
  expect_orders(while_loop(below(4), squared, x), {4.0, 4.0});
  expect_orders(while_loop(below(16), squared, while_loop(below(4), squared, x)), {16.0, 32.0, 48.0});
}

TEST_F(WhileLoop, ConditionFalseAtOnce) { expect_orders(while_loop(below(1), squared, x), {2.0, 1.0, 0.0}); }

TEST_F(WhileLoop, StopsAtItsBound) {
  expect_orders(while_loop(below(1e9), squared, x, {.max_steps = 2}), {16.0, 32.0, 48.0});
  expect_orders(while_loop(below(4), squared, x, {.max_steps = 2}), {4.0, 4.0});
  expect_orders(while_loop(below(4), squared, x, {.max_steps = 0}), {2.0, 1.0});
}

TEST_F(WhileLoop, Captures) {
  const Expr a = while_loop(below(8), [&](Expr v) { return v * y; }, x);
  expect_values({x, y}, {a, grad(a, x), grad(a, y)}, {2.0, 3.0}, {18.0, 9.0, 12.0});
  const Expr b = while_loop([&](Expr v) { return v + y < 9; }, [](Expr v) { return 3 * v; }, x);
  expect_values({x, y}, {b, grad(b, x), grad(b, y)}, {2.0, 1.0}, {18.0, 9.0, 0.0});
}

TEST_F(WhileLoop, VariablesChangeAtOnce) {
  const auto [v, w] = while_loop([](Expr a, Expr) { return a < 45; },
                                 [](Expr a, Expr b) { return std::tuple{a * b, a + b}; }, std::tuple{x, y});
  expect_values({x, y}, {v, w, grad(v, x), grad(w, x), grad(v + w, x), grad(v, y), grad(w, y), grad(v + w, y)},
                {5.0, 3.0}, {120.0, 23.0, 39.0, 4.0, 43.0, 55.0, 6.0, 61.0});
}

TEST_F(WhileLoop, CountsWithAnIntegerAndReadsAVariable) {
  const Variable u = graph.variable("u", 2.0);
  const auto [count, v] = while_loop([](Expr i, Expr) { return i < 2; },
                                     [&](Expr i, Expr a) { return std::tuple{i + 1, a * u}; }, std::tuple{0, x});
  EXPECT_EQ(count.dtype(), int32);
  expect_values({x}, {count, v, grad(v, u)}, {2.0}, {2, 8.0, 8.0});
}

TEST_F(WhileLoop, KeepsTheStructureOfOneVariable) {
  const Exprs list =
      while_loop([](const Exprs& v) { return v[0] < 8; }, [](const Exprs& v) { return Exprs{v[0] * v[0]}; }, Exprs{x});
  expect_values({x}, list, {2.0}, {16.0});
}

TEST_F(WhileLoop, PushesAndPops) {
  const auto [v, list] = while_loop([](Expr a, const List&) { return a < 5; },
                                    [](Expr a, const List& seen) { return std::tuple{a * a, seen.push(a)}; },
                                    std::tuple{x, List(graph, float64, {})});
  expect_values({x}, {v, list.stack(), list.size(), list.read(graph.constant(1)), grad(v, x), grad(list.stack(), x)},
                {2.0}, {16.0, numbers({2, 4}), 2, 4.0, 32.0, 5.0});

  const auto [emptied, digits] = while_loop([](const List& rest, Expr) { return rest.size() > 0; },
                                            [](const List& rest, Expr total) {
                                              const auto [shorter, last] = rest.pop();
                                              return std::tuple{shorter, 10 * total + last};
                                            },
                                            std::tuple{list, 0.0});
  expect_values({x}, {digits, grad(digits, x), grad(grad(digits, x), x), emptied.stack(), emptied.push(x).stack()},
                {2.0}, {42.0, 41.0, 20.0, numbers({}), numbers({2})});
}

TEST_F(WhileLoop, NestsAndWritesATensorArray) {
  const Expr n = graph.input("n", int32, {});
  const auto within = [&](Expr i, const TensorArray&) { return i <= n; };
  const auto fill_row = [&](Expr row, const TensorArray& table) {
    const auto fill_cell = [&](Expr column, const TensorArray& cells) {
      return std::tuple{column + 1, cells.write((row - 1) * n + column - 1, row * column)};
    };
    return std::tuple{row + 1, std::get<1>(while_loop(within, fill_cell, std::tuple{1, table}))};
  };
  const TensorArray table = std::get<1>(while_loop(within, fill_row, std::tuple{1, TensorArray(graph, 9, int32, {})}));
  expect_values({n}, {reshape(table.stack(), {3, 3})}, {3}, {numbers({3, 3}, {1, 2, 3, 2, 4, 6, 3, 6, 9})});
}

TEST_F(WhileLoop, ArraysAreValues) {
  const Expr xs = graph.input("xs", float64, {"steps"});
  const TensorArray before = TensorArray::unstack(xs);
  const TensorArray after = before.write(1, before.read(0) * before.read(2));
  expect_values({xs},
                {before.stack(), after.stack(), grad(after.stack(), xs),
                 TensorArray(graph, 2, float64, {}).write(0, xs[1]).stack()},
                {numbers({2, 3, 5})}, {numbers({2, 3, 5}), numbers({2, 10, 5}), numbers({6, 0, 3}), numbers({3, 0})});
  const auto running_product = [](const TensorArray& array, Expr i) {
    return array.write(i + 1, array.read(i) * array.read(i + 1));
  };
  const Expr products = foldl(running_product, before, graph.iota(int64, xs.shape(0) - 1)).stack();
  expect_values({xs}, {products}, {numbers({2, 3, 5})}, {numbers({2, 6, 30})});
  expect_derivatives({xs}, {products}, {numbers({0.5, 1.5, -0.7, 1.1})});
}

TEST_F(WhileLoop, TruncatesAndCheckpoints) {
  const auto step = [&](Expr h) { return x * h + 1; };
  const Expr zero = graph.constant(0.0);
  const Expr cut = while_loop(below(1.8), step, zero, {.truncate_gradient = 2});
  const Expr pieces = while_loop(below(1.8), step, zero, {.checkpoint = true});
  expect_values({x}, {cut, grad(cut, x), pieces, grad(pieces, x)}, {0.5}, {1.875, 2.5, 1.875, 2.75});
}

TEST_F(WhileLoop, CondGivesTheBranchTaken) {
  const Expr root = cond(x > 0, [&] { return sqrt(x); }, [&] { return x * x * x; });
  const Exprs orders{root, grad(root, x), grad(grad(root, x), x)};
  expect_values({x}, orders, {4.0}, {2.0, 0.25, -1.0 / 32});
  expect_values({x}, orders, {-2.0}, {-8.0, 12.0, -12.0});
}

TEST_F(WhileLoop, CondRunsOnlyTheBranchTaken) {
  const Expr table = graph.constant(numbers({5, 6}));
  const Expr i = graph.input("i", int32, {});
  const Expr found = cond(i < 2, [&] { return table[i] * x; }, [] { return -1; });
  expect_values({i, x}, {found, grad(found, x)}, {1, 2.0}, {12.0, 6.0});
  expect_values({i, x}, {found, grad(found, x)}, {7, 2.0}, {-1.0, 0.0});
}

TEST_F(WhileLoop, CondFiltersIntoAList) {
  const Expr xs = graph.input("xs", float64, {"steps"});
  const auto keep_positive = [](const List& kept, Expr e) {
    return cond(e > 0, [&] { return kept.push(e * e); }, [&] { return kept; });
  };
  const auto keep_others = [](const List& kept, Expr e) {
    return cond(e > 0, [&] { return kept; }, [&] { return kept.push(e); });
  };
  const List empty(graph, float64, {});
  const Expr kept = foldl(keep_positive, empty, xs).stack();
  expect_values({xs}, {kept, grad(kept, xs), foldl(keep_others, empty, xs).stack()}, {numbers({1, -2, 3, -4})},
                {numbers({1, 9}), numbers({2, 0, 6, 0}), numbers({-2, -4})});
}

TEST_F(WhileLoop, CondChoosesBetweenArrays) {
  const TensorArray a = TensorArray(graph, 2, float64, {}).write(0, x);
  const TensorArray b = TensorArray(graph, 2, float64, {}).write(1, y);
  const auto [first, second] = cond(
      x > y, [&] { return std::pair{a.write(1, b.read(1)), b}; }, [&] { return std::pair{b, a.write(1, a.read(0))}; });
  expect_values({x, y}, {first.stack(), second.stack()}, {3.0, 2.0}, {numbers({3, 2}), numbers({0, 2})});
  expect_values({x, y}, {first.stack(), second.stack()}, {1.0, 2.0}, {numbers({0, 2}), numbers({1, 1})});
}

TEST_F(WhileLoop, UsesACustomGradientInItsBody) {
  const auto halved_slope = [](const Expr& v) {
    return custom_gradient(
        {v}, [](const Exprs& in) { return Exprs{in[0] * in[0]}; },
        [](const Exprs& in, const Exprs&, const Exprs& g) { return Exprs{g[0] * in[0]}; })[0];
  };
  // The slope is x times x squared, and the rule applies again to that square.
  expect_orders(while_loop(below(8), halved_slope, x), {16.0, 8.0, 8.0});
  expect_orders(while_loop(below(8), [](Expr v) { return v * stop_gradient(v); }, x), {16.0, 8.0});
}

TEST_F(WhileLoop, TakesAGradientInItsBody) {
  const auto newton = [&](Expr v) {
    const Expr residual = v * v - x;
    return v - residual / grad(residual, v);
  };
  const Expr root = while_loop([&](Expr v) { return abs(v * v - x) > 1e-13; }, newton, x);
  expect_orders(root, {std::sqrt(2.0), 0.5 / std::sqrt(2.0), -0.125 / std::sqrt(2.0)});
}

}  // namespace
}  // namespace gyre::testing
