// Convolutions and pools of random geometry, against their definitions as plain loops.
#include "core/ops/convolution.hpp"

#include <algorithm>
#include <utility>

#include "core/checks.hpp"

namespace gyre::testing {
namespace {

/// Calls `visit` with every index of a shape, in row-major order.
void for_each_index(const Sizes& shape, const std::function<void(const Sizes&)>& visit) {
  for (Sizes index(shape.size()); std::ranges::count(shape, 0) == 0;) {
    visit(index);
    std::size_t axis = shape.size();
    while (axis > 0 && ++index[axis - 1] == shape[axis - 1]) index[--axis] = 0;
    if (axis == 0) return;
  }
}

/// Negative outside the tensor.
std::int64_t offset_in(const Tensor& x, Sizes leading, const Sizes& rest) {
  leading.insert(leading.end(), rest.begin(), rest.end());
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < leading.size(); ++axis) {
    if (leading[axis] < 0 || leading[axis] >= x.shape()[axis]) return -1;
    offset = offset * x.shape()[axis] + leading[axis];
  }
  return offset;
}

struct WindowCase {
  explicit WindowCase(unsigned seed) : random(seed) {
    for (std::int64_t i = draw(1, 3); i > 0; --i) {
      sides.push_back({draw(1, 3), draw(1, 2), draw(-1, 2), draw(-1, 2)});
      kernel.push_back(draw(1, 3));
      narrow.push_back(draw(3, 4));
      const WindowSide& side = sides.back();
      wide.push_back((narrow.back() - 1) * side.stride + (kernel.back() - 1) * side.dilation + 1 - side.before.value() -
                     side.after.value());
      if (wide.back() < 1) sides.back().before = sides.back().before + std::exchange(wide.back(), 1) - 1;
    }
  }

  std::int64_t draw(int low, int high) { return std::uniform_int_distribution(low, high)(random); }
  Tensor values(Sizes shape, const Sizes& rest) {
    shape.insert(shape.end(), rest.begin(), rest.end());
    return random_tensor(random, float64, shape);
  }
  /// Calls `visit(window, tap, pixel)`.
  void for_each_tap(const std::function<void(const Sizes&, const Sizes&, const Sizes&)>& visit) const {
    for_each_index(narrow, [&](const Sizes& window) {
      for_each_index(kernel, [&](const Sizes& tap) {
        Sizes pixel;
        for (std::size_t i = 0; i < sides.size(); ++i)
          pixel.push_back(window[i] * sides[i].stride + tap[i] * sides[i].dilation - sides[i].before.value());
        visit(window, tap, pixel);
      });
    });
  }

  std::mt19937 random;
  WindowSides sides;
  Sizes kernel;
  /// The sides of a convolution's input and of its result.
  Sizes wide;
  Sizes narrow;
};

Expr input_like(Graph& graph, const std::string& name, const Tensor& value, bool has_free_sizes) {
  std::vector<Axis> shape(value.shape().begin(), value.shape().end());
  for (std::size_t axis = 0; has_free_sizes && axis < shape.size(); axis += 2)
    shape[axis] = name + std::to_string(axis);
  return graph.input(name, float64, shape);
}

TEST(Convolution, ItAndItsTransposeEqualTheirDefinitions) {
  for_each_seed(60, [](unsigned seed) {
    WindowCase c(seed);
    const std::int64_t groups = c.draw(1, 3);
    const std::int64_t inputs = c.draw(1, 2);
    const std::int64_t outputs = c.draw(1, 2);
    const Tensor x = c.values({2, groups * inputs}, c.wide);
    const Tensor y = c.values({2, groups * outputs}, c.narrow);
    const Tensor w = c.values({groups * outputs, inputs}, c.kernel);
    Tensor forward = Tensor::zeros(float64, y.shape());
    Tensor transposed = Tensor::zeros(float64, x.shape());
    c.for_each_tap([&](const Sizes& window, const Sizes& tap, const Sizes& pixel) {
      for_each_index({2, groups * outputs, inputs}, [&](const Sizes& i) {
        const std::int64_t at_x = offset_in(x, {i[0], i[1] / outputs * inputs + i[2]}, pixel);
        const std::int64_t at_y = offset_in(y, {i[0], i[1]}, window);
        const double weight = w.values<double>()[offset_in(w, {i[1], i[2]}, tap)];
        if (at_x < 0) return;
        forward.mutable_values<double>()[at_y] += weight * x.values<double>()[at_x];
        transposed.mutable_values<double>()[at_x] += weight * y.values<double>()[at_y];
      });
    });
    Graph graph;
    const Exprs in{input_like(graph, "x", x, seed % 2 == 0), input_like(graph, "y", y, seed % 2 == 0),
                   input_like(graph, "w", w, false)};
    const Exprs out{convolution(in[0], in[2], c.sides, groups), transposed_convolution(in[1], in[2], c.sides, groups)};
    expect_values(in, out, {x, y, w}, {forward, transposed}, 1e-12);
    if (seed % 10 < 2) expect_derivatives(in, out, {x, y, w});
  });
}

TEST(Convolution, PoolsEqualTheirDefinitions) {
  for_each_seed(20, [](unsigned seed) {
    WindowCase c(seed);
    const Tensor x = c.values({2, 3}, c.wide);
    Tensor sums = Tensor::zeros(float64, c.values({2, 3}, c.narrow).shape());
    Tensor largest = Tensor::full(float64, sums.shape(), -std::numeric_limits<double>::infinity());
    c.for_each_tap([&](const Sizes& window, const Sizes& /*tap*/, const Sizes& pixel) {
      for_each_index({2, 3}, [&](const Sizes& i) {
        if (offset_in(x, i, pixel) < 0) return;
        const double value = x.values<double>()[offset_in(x, i, pixel)];
        sums.mutable_values<double>()[offset_in(sums, i, window)] += value;
        double& best = largest.mutable_values<double>()[offset_in(sums, i, window)];
        best = std::max(best, value);
      });
    });
    Graph graph;
    const Expr in = input_like(graph, "x", x, seed % 2 == 0);
    expect_values({in}, {sum_pool(in, c.kernel, c.sides), max_pool(in, c.kernel, c.sides)}, {x}, {sums, largest},
                  1e-12);
  });
}

TEST(Convolution, RefusesWeightsAndWindowsThatDoNotFit) {
  Graph graph;
  const Expr x = graph.input("x", float32, {1, 4, 5});
  expect_error([&] { convolution(x, graph.zeros(float32, {6, 3, 2}), {{}}); }, {"weights"});
  expect_error([&] { convolution(x, graph.zeros(float32, {6, 4, 6}), {{}}); }, {"does not fit"});
  expect_error([&] { sum_pool(x, {2}, {{.stride = 0}}); }, {"stride"});
}

TEST(Convolution, GatherAndScatterJoinRunsOfIndices) {
  constexpr std::int64_t rows = 700;
  std::mt19937 random(5);
  std::vector<std::int32_t> at;
  while (at.size() < 6000) {
    const auto start = static_cast<std::int32_t>(random() % (rows - 7));
    for (std::int32_t i = 0, count = static_cast<std::int32_t>(random() % 7); i < count; ++i) at.push_back(start + i);
  }
  const std::int64_t count = std::ssize(at);
  const Tensor table = random_tensor(random, float64, {40, rows, 2});
  std::vector<double> gathered;
  std::vector<double> sums = table.to_vector<double>();
  for (std::int64_t i = 0; i < 40 * count * 2; ++i) {
    const std::int64_t place = (i / (2 * count) * rows + at[i / 2 % count]) * 2 + i % 2;
    sums[place] += gathered.emplace_back(table.values<double>()[place]);
  }
  Graph graph;
  const Expr x = graph.input("x", float64, {40, rows, 2});
  const Expr indices = graph.constant(Tensor::of(at));
  const Expr y = gather(x, indices, 1);
  for (const int threads : {1, 3}) {
    const std::vector<Tensor> actual =
        compile({x}, {y, scatter_add(x, indices, y, 1)}, {.threads = threads}).call({table});
    EXPECT_EQ(actual[0].to_vector<double>(), gathered);
    EXPECT_EQ(actual[1].to_vector<double>(), sums);
  }
}

}  // namespace
}  // namespace gyre::testing
