// Flat programs of random graphs, against the reference back end.
#include <algorithm>
#include <numeric>

#include "core/ops/convolution.hpp"
#include "gyre/core/loops.hpp"
#include "support/backends.hpp"

namespace gyre::testing {
namespace {

/// Makes values `[batch, channels, width]` of such values, by ops of every kind that a flat program has.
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
    switch (draw(0, 15)) {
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
        return select(x > 0.1, x, x * weights({x.shape(1).value(), 1}));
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
        return x * flip(x, axis) + cast(x < 0 || x > 0.5, float32);
      case 11:
        return resized(x, draw(1, 40), draw(1, 40));
      default:
        return convolved(x, draw(0, 2) == 0);
    }
  }

  Graph& graph_;
  std::mt19937 random_;
};

/// Gives the schedule.
std::string expect_reference_values(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                                    const std::vector<std::vector<Tensor>>& calls) {
  const Function function = compile(inputs, outputs, {.threads = 1});
  const Function reference = compile(inputs, outputs, {.device = Device::reference()});
  for (const std::vector<Tensor>& arguments : calls) {
    const std::vector<Tensor> actual = function.call(arguments);
    const std::vector<Tensor> expected = reference.call(arguments);
    for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 2e-4)) << "output " << i;
  }
  return function.schedule();
}

TEST(Flat, RandomGraphsOfFixedSizes) {
  constexpr unsigned seeds = 80;
  unsigned flat = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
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
  EXPECT_GT(flat, seeds * 3 / 4);
}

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
      return Emit{reshape(tanh(0.2 * matmul(wide, frames.weights({900, 15}))), x.shape()), mixed};
    };
    const auto [last, ys] = scan(step, first, xs, {.reverse = seed % 3 == 0});
    std::vector<std::vector<Tensor>> calls;
    for (const auto& [steps, rows] : {std::pair(27, 1), {0, 1}, {3, 2}, {12, 1}}) {
      const std::int64_t count = has_batch ? rows : 2;
      calls.push_back({frames.values({steps, count, 3, 5}), frames.values({count, 3, 5})});
    }
    const std::string schedule = expect_reference_values({xs, first}, {last, ys}, calls);
    flat += schedule.find(", flat") != std::string::npos ? 1 : 0;
    chunked += schedule.find("in chunks") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(flat, seeds * 3 / 4);
  EXPECT_GT(chunked, seeds / 4);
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
