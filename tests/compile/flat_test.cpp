// Flat programs of random graphs, against the reference back end.
#include "runtime/cpu/targets.hpp"
// Highway must be configured first.
#include <hwy/targets.h>

#include <algorithm>
#include <numeric>

#include "core/ops/convolution.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "support/backends.hpp"

namespace gyre::testing {
namespace {

/// Makes values `[batch, channels, width]` of such values, by ops of every kind that a flat program has. All the
/// functions are continuous, so that no rounding at a threshold shows in a result.
class RandomFrames {
 public:
  RandomFrames(Graph& graph, unsigned seed) : graph_(graph), random_(seed) {}

  std::int64_t draw(std::int64_t low, std::int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  Tensor values(const Sizes& shape) { return random_tensor(random_, float32, shape); }
  Expr weights(const Sizes& shape) { return graph_.constant(random_tensor(random_, float32, shape, -0.4, 0.4)); }

  Expr chain(Expr x, int length) {
    for (int i = 0; i < length; ++i) x = changed(x);
    return x;
  }

  /// To `[batch, channels, width]`, by two products.
  Expr resized(const Expr& x, std::int64_t channels, std::int64_t width) {
    const Expr wide = matmul(x, weights({x.shape(2).value(), width})) + weights({width});
    return tanh(convolution(wide, weights({channels, x.shape(1).value(), 1}), {{}}));
  }

 private:
  Expr indices(std::int64_t count, std::int64_t bound) {
    std::vector<std::int64_t> all(bound);
    std::iota(all.begin(), all.end(), 0);
    std::ranges::shuffle(all, random_);
    all.resize(count, 0);
    return graph_.constant(Tensor::of(all));
  }

  Expr convolved(const Expr& x, bool is_transposed) {
    const std::int64_t channels = x.shape(1).value();
    const std::int64_t groups = std::array{std::int64_t{1}, 2 - channels % 2, channels}[draw(0, 2)];
    const std::int64_t each = groups == channels ? 1 : draw(1, 20);
    const std::int64_t kernel = draw(1, 3);
    if (is_transposed) return transposed_convolution(x, weights({channels, each, kernel}), {{draw(1, 2)}}, groups);
    const WindowSides sides{{draw(1, 2), draw(1, 2), 2, 2}};
    return convolution(x, weights({groups * each, channels / groups, kernel}), sides, groups) +
           weights({groups * each, 1});
  }

  Expr scanned(const Expr& x) {
    const std::int64_t size = draw(1, 12);
    const Expr in = weights({x.shape(1).value(), size});
    const Expr hidden = weights({size, size});
    const auto step = [&](const std::pair<Expr, Expr>& state, const Expr& column) {
      const Expr h = tanh(matmul(column, in) + matmul(state.first, hidden)) * sigmoid(state.second);
      return Emit{std::pair(h, state.first), h};
    };
    const Expr zeros = graph_.zeros(float32, {x.shape(0), size});
    const auto [last, all] = scan(step, std::pair(zeros, zeros), transpose(x, {2, 0, 1}), {.reverse = draw(0, 1) == 1});
    return transpose(all, {1, 2, 0}) + expand_dims(last.second, 2);
  }

  Expr changed(const Expr& x) {
    const auto axis = static_cast<int>(draw(1, 2));
    const std::int64_t size = x.shape(axis).value();
    if (size > 50) return slice(x, axis, 3, 40);
    switch (draw(0, 18)) {
      case 0:
        return transpose(x);
      case 1:
        return concat({flip(x, axis), pad(x, axis, draw(0, 3), draw(0, 3))}, axis);
      case 2:
        return gather(x, indices(draw(1, size + 3), size), axis);
      case 3: {
        const Expr at = indices(draw(1, size), size);
        return scatter_add(select(weights({x.shape(2).value()}) > 0, x, 0), at, gather(sin(x), at, axis), axis);
      }
      case 4:
        return select(x > 0, x, x * weights({x.shape(1).value(), 1}));
      case 5:
        return softmax(x, axis);
      case 6:
        return x - mean(pow(x, 2), {1, 2}, true) * max(x, {axis}, true);
      case 7:
        return tanh(matmul(matmul(x, transpose(x)), x));
      case 8:
        return max_pool(x, {2}, {{draw(1, 2), 1, 1, 1}});
      case 9:
        return scanned(x);
      case 10:
        return x * flip(x, axis) + cast(x < 0 || x > 0.5, float32) * sin(x) * sin(x - 0.5);
      case 11:
        return resized(x, draw(1, 40), draw(1, 40));
      case 12:
        return minimum(sqrt(abs(x) + 1), exp(-x)) + maximum(log1p(x * x), erf(x)) * cos(x);
      case 13:
        return select(x <= 0.25 && !(x == 0), log(abs(x) + 2), pow(abs(x) + 1, weights({1}))) * sin(x) * sin(x - 0.25) /
               (2 + sin(x));
      case 14: {
        // A gradient's graph, with the sums and pads that undo broadcasts and slices.
        const Expr at = tanh(x);
        return grad(sum(sin(slice(at, axis, 0, draw(1, size)) * mean(at, {axis}, true))), at);
      }
      default:
        return convolved(x, draw(0, 2) == 0);
    }
  }

  Graph& graph_;
  std::mt19937 random_;
};

/// Gives the schedule.
std::string expect_reference_values(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                                    const std::vector<std::vector<Tensor>>& calls, int threads = 1) {
  const Function function = compile(inputs, outputs, {.threads = threads});
  const Function reference = compile(inputs, outputs, {.device = Device::reference()});
  for (const std::vector<Tensor>& arguments : calls) {
    const std::vector<Tensor> actual = function.call(arguments);
    const std::vector<Tensor> expected = reference.call(arguments);
    for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 2e-4)) << "output " << i;
  }
  return function.schedule();
}

/// Checks the graphs of some seeds, and gives the number that became flat.
unsigned count_flat_random_graphs(unsigned first_seed, unsigned seeds) {
  unsigned flat = 0;
  for (unsigned seed = first_seed; seed < first_seed + seeds; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph;
    RandomFrames frames(graph, seed);
    const Sizes shape{frames.draw(1, 2), frames.draw(1, 20), frames.draw(1, 20)};
    const Expr x = graph.input("x", float32, {shape.begin(), shape.end()});
    const Expr middle = frames.chain(x, 5);
    const Expr y = frames.chain(frames.resized(middle, frames.draw(1, 20), frames.draw(1, 20)), 5);
    const std::string schedule =
        expect_reference_values({x}, {y, middle, x, y}, {{frames.values(shape)}, {frames.values(shape)}});
    flat += schedule.starts_with("flat") ? 1 : 0;
  }
  return flat;
}

TEST(Flat, RandomGraphsOfFixedSizes) { EXPECT_GT(count_flat_random_graphs(0, 80), 60U); }

TEST(Flat, RandomLoopsOfAnyStepsAndBatch) {
  constexpr unsigned seeds = 16;
  unsigned flat = 0;
  unsigned chunked = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph;
    RandomFrames frames(graph, seed);
    const bool has_batch = seed % 2 == 0;
    const Axis batch = has_batch ? Axis("batch") : Axis(2);
    const Expr xs = graph.input("xs", float32, {"steps", batch, 3, 5});
    const Expr first = graph.input("first", float32, {batch, 3, 5});
    const auto step = [&](const Expr& state, const Expr& x) {
      const Expr mixed = frames.chain(concat({state, x * first}, 1), 3);
      const Expr narrow = reshape(frames.resized(sum_pool(mixed, {2}, {{1, 1, 1, 0}}), 3, 5), {x.shape(0), 15});
      const Expr wide = tanh(matmul(narrow, frames.weights({15, 900})));
      return Emit{reshape(tanh(0.2 * matmul(wide, frames.weights({900, 15}))), x.shape()), transpose(mixed, {1, 0, 2})};
    };
    const auto [last, ys] = scan(step, first, xs, {.reverse = seed % 3 == 0});
    std::vector<std::vector<Tensor>> calls;
    for (const auto& [steps, rows] : {std::pair(27, 1), {0, 1}, {13, 3}, {2, 0}, {1, 7}}) {
      const std::int64_t count = has_batch ? rows : 2;
      calls.push_back({frames.values({steps, count, 3, 5}), frames.values({count, 3, 5})});
    }
    const std::string schedule = expect_reference_values({xs, first}, {last, ys}, calls, 1 + seed % 3);
    flat += schedule.find(", flat") != std::string::npos ? 1 : 0;
    chunked += schedule.find("in chunks") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(flat, seeds * 3 / 4);
  EXPECT_GT(chunked, seeds / 4);
}

TEST(Flat, RandomGraphsOfAnyBatch) {
  constexpr unsigned seeds = 40;
  unsigned flat = 0;
  for (unsigned seed = 100; seed < 100 + seeds; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph;
    RandomFrames frames(graph, seed);
    const Expr x = graph.input("x", float32, {4, "batch", 19});
    const Expr shared = graph.input("shared", float32, {19});
    const Expr y = frames.chain(frames.resized(transpose(x, {1, 0, 2}) * shared, 5, 30), 6);
    std::vector<std::vector<Tensor>> calls;
    for (const std::int64_t rows : {1, 9, 0, 2}) calls.push_back({frames.values({4, rows, 19}), frames.values({19})});
    flat += expect_reference_values({x, shared}, {y, transpose(y, {2, 1, 0})}, calls, 3).starts_with("flat") ? 1 : 0;
  }
  EXPECT_GT(flat, seeds / 3);
}

TEST(Flat, RowsThatSeeOneAnotherAreNotTakenOneByOne) {
  const auto batch_of = [](const Expr& x) { return x.graph().value_of(x.shape(0)); };
  const std::vector<std::function<Expr(const Expr&)>> mixers{
      [](const Expr& x) { return flip(x, 1); },  // The only one that leaves the rows apart.
      [](const Expr& x) { return x - sum(x, {0}, true); },
      [](const Expr& x) { return flip(x, 0); },
      [&](const Expr& x) { return x * cast(batch_of(x), float32); },
      [&](const Expr& x) { return x * cast(batch_of(x) % 2, float32); },
      [](const Expr& x) { return x + reshape(x.graph().iota(float32, x.shape(0)), {x.shape(0), 1, 1}); },
      [](const Expr& x) { return reshape(transpose(x, {1, 0, 2}), x.shape()); },
      [](const Expr& x) { return slice(concat({x, x * 2}, 0), 0, 1, x.shape(0) + 1); },
      [](const Expr& x) { return x + gather(x, x.graph().zeros(int64, {1}), 0); },
      [](const Expr& x) { return scatter_add(x, x.graph().zeros(int64, {x.shape(0)}), x, 0); },
      [](const Expr& x) { return sum(expand_dims(x, 0) * expand_dims(x, 1), {1}); },
      [](const Expr& x) {
        const auto add = [](const Expr& total, const Expr& row) { return Emit{total + row, total}; };
        const auto [last, totals] = scan(add, x.graph().zeros(float32, {3, 5}), x);
        return totals;
      }};
  for (std::size_t i = 0; i < mixers.size(); ++i) {
    SCOPED_TRACE(i);
    Graph graph;
    RandomFrames frames(graph, 3);
    const Expr xs = graph.input("xs", float32, {"steps", "batch", 3, 5});
    const Expr first = graph.input("first", float32, {"batch", 3, 5});
    const auto pooled = [&](const Expr& x) { return frames.resized(sum_pool(x, {2}, {{}}), 3, 5); };
    const auto step = [&](const Expr& state, const Expr& x) {
      const Expr next = pooled(mixers[i](pooled(state + x)));
      return Emit{next, next};
    };
    const auto [last, ys] = scan(step, first, xs);
    std::vector<std::vector<Tensor>> calls;
    for (const std::int64_t rows : {1, 4})
      calls.push_back({frames.values({2, rows, 3, 5}), frames.values({rows, 3, 5})});
    const std::string schedule = expect_reference_values({xs, first}, {last, ys}, calls);
    EXPECT_EQ(schedule.find("flat for each of batch rows:") != std::string::npos, i == 0) << schedule;
    expect_reference_values({first}, {pooled(mixers[i](pooled(first)))}, {{calls[0][1]}, {calls[1][1]}});
  }
}

TEST(Flat, OnEveryVectorTarget) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_GT(count_flat_random_graphs(200, 12), 6U);
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(Flat, LeavesLargeWorkToRowPrograms) {
  Graph graph;
  RandomFrames frames(graph, 4);
  const Expr x = graph.input("x", float32, {1, 4, 40});
  const auto is_flat = [&](const Expr& y) { return compile({x}, {y}).schedule().starts_with("flat"); };
  const Expr small = frames.resized(sum_pool(frames.resized(max_pool(x, {2}, {{}}), 4, 40), {2}, {{}}), 1, 500);
  EXPECT_TRUE(is_flat(small));
  EXPECT_FALSE(is_flat(matmul(small, frames.weights({500, 5000}))));
  const Expr hidden = frames.weights({8, 8});
  const auto step = [&](const Expr& h, const Expr& column) { return tanh(matmul(h, hidden) + column); };
  EXPECT_FALSE(is_flat(foldl(step, graph.zeros(float32, {1, 8}), transpose(small, {2, 0, 1}))));
}

TEST(Flat, KeepsNanAndInfinityWhereTheyBelong) {
  Graph graph;
  RandomFrames frames(graph, 1);
  const Expr x = graph.input("x", float32, {1, 3, 21});
  const Expr spoiled = frames.weights({2, 3, 3}) / graph.constant(Tensor::of<float>({3}, {0, 1, 1}));
  const std::vector<Expr> outputs{max(x, {2}),
                                  max_pool(x, {3}, {{}}),
                                  sum(x, {1}),
                                  sum_pool(x, {2}, {{3}}),
                                  convolution(x, frames.weights({5, 3, 2}), {{}}),
                                  convolution(slice(x, 2, 0, 1), spoiled, {{1, 1, 1, 1}})};
  Tensor value = frames.values({1, 3, 21});
  value.mutable_values<float>()[20] = std::numeric_limits<float>::quiet_NaN();
  value.mutable_values<float>()[30] = std::numeric_limits<float>::infinity();
  EXPECT_TRUE(expect_reference_values({x}, outputs, {{value}}).starts_with("flat"));
}

TEST(Flat, LeavesABadIndexToTheRun) {
  Graph graph;
  RandomFrames frames(graph, 2);
  const Expr x = graph.input("x", float32, {1, 4, 4});
  const Expr y = gather(frames.resized(frames.chain(x, 10), 4, 4), graph.constant(Tensor::of<std::int32_t>({4})), 1);
  const Function function = compile({x}, {y});
  expect_error([&] { function.call({frames.values({1, 4, 4})}); }, {"gather", "out of range"});
}

}  // namespace
}  // namespace gyre::testing
