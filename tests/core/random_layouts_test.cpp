// Random chains of ops that move, join and reduce axes. Sizes are often equal, so that a back end which takes one axis
// for another still runs, and gives wrong numbers.
#include <array>
#include <numeric>

#include "core/checks.hpp"
#include "core/graph/dim_terms.hpp"

namespace gyre::testing {
namespace {

class RandomLayouts {
 public:
  explicit RandomLayouts(unsigned seed) : random_(seed), rows_(below(4) == 0 ? 1 + below(20) : 3) {
    batch_ = below(2) == 0 ? graph_.size("batch") : Dim(rows_);
    const Expr start = input(per_row_shape());
    Exprs shared{input(some_sizes()), input({3, 3}), input(per_row_shape())};
    if (below(3) == 0) {
      shared.push_back(start);
      outputs = {extend(shared), any_of(shared)};
    } else {
      build_loop(start, shared);
    }
    if (below(3) != 0)
      outputs = flatten(std::pair{outputs, grad(summary(outputs), Exprs(inputs.begin(), inputs.begin() + 4))});
  }

  Exprs inputs;
  Tensors arguments;
  Exprs outputs;

 private:
  int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
  Expr any_of(const Exprs& values) { return values[static_cast<std::size_t>(below(static_cast<int>(values.size())))]; }

  Shape some_sizes() {
    Shape shape(static_cast<std::size_t>(below(3)));
    for (Dim& size : shape) size = below(2) == 0 ? 3 : std::array{1, 2, 4, 17}[static_cast<std::size_t>(below(4))];
    return shape;
  }

  Shape per_row_shape() {
    Shape shape = some_sizes();
    shape.insert(shape.begin(), batch_);
    return shape;
  }

  Expr input(const Shape& shape, DType dtype = float32, double high = 1) {
    Sizes sizes;
    for (const Dim& size : shape) sizes.push_back(size.is_constant() ? size.value() : rows_);
    arguments.push_back(random_tensor(random_, dtype, sizes, is_floating(dtype) ? -high : 0, high));
    return inputs.emplace_back(graph_.input("x" + std::to_string(inputs.size()), dtype, {shape.begin(), shape.end()}));
  }

  void build_loop(const Expr& start, const Exprs& shared) {
    const int steps = 1 + below(4);
    Shape shape = below(2) == 0 ? start.shape() : per_row_shape();
    shape.insert(shape.begin(), steps);
    const Expr sequence = input(shape);
    const ScanOptions options{.reverse = below(3) == 0,
                              .lengths = below(2) == 0 ? input({batch_}, int32, steps + 1) : Expr()};
    const auto body = [&](const Expr& h, const Expr& x) {
      Exprs values = shared;
      values.insert(values.end(), {x, h});
      const Expr next = tanh(fitted(extend(values), h.shape()) + fitted(x, h.shape()));
      const Expr output = any_of(values);
      return Emit{next, output.rank() > 0 && output.shape(0) != batch_ && options.lengths.defined() ? next : output};
    };
    const auto [last, stacked] = scan(body, start, sequence, options);
    Exprs after{last, stacked};
    outputs = {last, extend(after)};
  }

  /// `x` in a shape that broadcasts to `shape`, by a reshape or by averaging the axes that disagree.
  Expr fitted(Expr x, const Shape& shape) {
    if (element_count(x.shape()) == element_count(shape)) return reshape(x, shape);
    while (x.rank() > std::ssize(shape)) x = mean(x, {-1});
    while (x.rank() < std::ssize(shape) && x.rank() > 0 && x.shape(0) == shape[0]) x = expand_dims(x, -1);
    for (int axis = 1; axis <= x.rank(); ++axis) {
      if (x.shape(-axis) != *(shape.end() - axis)) x = mean(x, {-axis}, true);
    }
    return below(4) == 0 ? broadcast_to(x, shape) : x + graph_.zeros(float32, shape);
  }

  Expr extend(Exprs& values) {
    for (int left = 1 + below(6); left > 0; --left) {
      const Expr a = below(4) == 0 ? any_of(values) : values.back();
      values.push_back(a.rank() == 0 || below(3) == 0 ? combined(a, any_of(values)) : rearranged(a, any_of(values)));
    }
    return values.back();
  }

  Expr combined(const Expr& a, const Expr& other) {
    const Expr b = fitted(other, a.shape());
    const int kind = below(5);
    if (kind == 0) return select(a < 0.1234, b, sigmoid(a));
    if (kind == 1) return a / (2 + sin(b));
    return kind == 2 ? a - b : a * b + 0.5;
  }

  Expr rearranged(const Expr& a, const Expr& other) {
    const int axis = below(2) == 0 ? a.rank() - 1 : below(a.rank());
    const Dim& size = a.shape(axis);
    const bool may_grow = a.rank() < 4;
    switch (below(12)) {
      case 0:
      case 1: {
        std::vector<int> order(static_cast<std::size_t>(a.rank()));
        std::iota(order.begin(), order.end(), 0);
        std::swap(order[static_cast<std::size_t>(axis)], order[static_cast<std::size_t>(below(a.rank()))]);
        return transpose(a, order);
      }
      case 2:
        return 0.3 * sum(a, {axis}, below(2) == 0);
      case 3:
        return below(2) == 0 ? softmax(a, axis) : log_sum_exp(a, axis);
      case 4:
        return concat({a, fitted(other, a.shape())}, axis);
      case 5:
        return size.is_constant() && size.value() > 1
                   ? slice(a, axis, below(2), size - below(2) * (size.value() > 2 ? 1 : 0))
                   : flip(a, axis);
      case 6:
        return size.is_constant() ? pad(a, axis, below(2), below(3)) : flip(a, axis);
      case 7:
        return below(2) == 0 ? reshape(a, {a.shape(0), -1}) : reshape(a, {-1, a.shape(-1)});
      case 8:
        return may_grow ? stack({a, -a, a * a}, below(a.rank() + 1)) : a[0];
      case 9: {
        const Expr weight = fitted(any_of({inputs[2], other}), {a.shape(-1), 3});
        return tanh(below(2) == 0 ? matmul(a, weight) : linear(a, transpose(weight)));
      }
      case 10:
        return a.rank() < 2 ? sum(a * a) : tanh(matmul(a, transpose(fitted(other, a.shape()))));
      default:
        return gather(a, graph_.constant(integers({0, 0})), axis);
    }
  }

  std::mt19937 random_;
  std::int64_t rows_;
  Graph graph_;
  Dim batch_;
};

TEST(RandomLayouts, EveryBackEndAgrees) {
  for_each_seed(400, [](unsigned seed) {
    const RandomLayouts program(seed);
    expect_agreement(program.inputs, program.outputs, program.arguments, 2e-3);
  });
}

}  // namespace
}  // namespace gyre::testing
