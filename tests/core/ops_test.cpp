#include <limits>
#include <numbers>
#include <set>

#include "core/checks.hpp"
#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"
#include "core/ops/philox.hpp"

namespace gyre::testing {
namespace {

using Neurals = std::vector<NeuralVariable>;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double pi = std::numbers::pi;
constexpr double ln2 = std::numbers::ln2;

/// A generic lambda serves tensors and neural variables.
struct Rule {
  template <class F>
  Rule(F f) : on_tensors(f) {
    if constexpr (std::is_invocable_v<F, const Neurals&>) on_neurals = f;
  }

  Expr (*on_tensors)(const Exprs&);
  NeuralVariable (*on_neurals)(const Neurals&) = nullptr;
};

struct Case {
  /// The public op, and after a space what is special.
  std::string name;
  Rule rule;
  Tensors arguments;
  Tensor expected;
  /// False at a jump, a kink or a value that is not finite, where finite differences say nothing.
  bool smooth = true;
};

std::vector<Case> elementwise_cases() {
  const Tensor a = numbers({1, -2, 3});
  const Tensor b = numbers({4, 5, -2});
  const Tensor ties = numbers({1, 0, 4});
  const Tensor odd = numbers({nan, infinity, -infinity});
  const Tensors wholes{integers({7, -7, 7, -7}), integers({2, 2, -2, -2})};
  const Tensors truths{Tensor::of<bool>({true, true, false, false}), Tensor::of<bool>({true, false, true, false})};
  // clang-format off
  return {
      {"operator+", [](auto& x) { return x[0] + x[1]; }, {a, b}, numbers({5, 3, 1})},
      {"operator+ broadcast", [](auto& x) { return x[0] + x[1]; }, {numbers({2, 1}, {10, 20}), a}, numbers({2, 3}, {11, 8, 13, 21, 18, 23})},
      {"operator-", [](auto& x) { return x[0] - x[1]; }, {a, b}, numbers({-3, -7, 5})},
      {"operator- unary", [](auto& x) { return -x[0]; }, {a}, numbers({-1, 2, -3})},
      {"operator- number", [](auto& x) { return 1 - x[0]; }, {a}, numbers({0, 3, -2})},
      {"operator*", [](auto& x) { return x[0] * x[1]; }, {a, b}, numbers({4, -10, -6})},
      {"operator* promoted", [](auto& x) { return x[0] * x[1]; }, {a, integers({2, 3, 4})}, numbers({2, -6, 12})},
      {"operator/", [](auto& x) { return x[0] / x[1]; }, {a, b}, numbers({0.25, -0.4, -1.5})},
      {"operator/ integers", [](auto& x) { return x[0] / x[1]; }, wholes, integers({3, -4, -4, 3})},
      {"operator%", [](auto& x) { return x[0] % x[1]; }, {a, b}, numbers({1, 3, -1})},
      {"operator% integers", [](auto& x) { return x[0] % x[1]; }, wholes, integers({1, 1, -1, -1})},
      {"pow", [](auto& x) { return pow(x[0], x[1]); }, {numbers({2, 4, 0.5}), numbers({3, 0.5, -1})}, numbers({8, 2, 2})},
      {"pow of negatives and zero", [](auto& x) { return pow(x[0], 3); }, {numbers({-2, 0, 1})}, numbers({-8, 0, 1})},
      {"pow first at zero", [](auto& x) { return pow(x[0], 1); }, {numbers({-2, 0, 1})}, numbers({-2, 0, 1})},
      {"maximum", [](auto& x) { return maximum(x[0], x[1]); }, {a, b}, numbers({4, 5, 3})},
      {"maximum NaN", [](auto& x) { return maximum(x[0], x[1]); }, {numbers({nan, 1}), numbers({1, nan})}, numbers({nan, nan}), false},
      {"maximum tie", [](const Exprs& x) { return grad(maximum(x[0], x[1]), x[0]); }, {a, ties}, numbers({0.5, 0, 0}), false},
      {"minimum", [](auto& x) { return minimum(x[0], x[1]); }, {a, b}, numbers({1, -2, -2})},
      {"minimum NaN", [](auto& x) { return minimum(x[0], x[1]); }, {numbers({nan, 1}), numbers({1, nan})}, numbers({nan, nan}), false},
      {"clamp", [](auto& x) { return clamp(x[0], -1, x[1]); }, {a, numbers({2, 2, 2})}, numbers({1, -1, 2})},
      {"operator<", [](auto& x) { return x[0] < x[1]; }, {ties, a}, numbers({0, 0, 0})},
      {"operator< number", [](auto& x) { return 0 < x[0]; }, {ties}, numbers({1, 0, 1})},
      {"operator<=", [](auto& x) { return x[0] <= x[1]; }, {ties, a}, numbers({1, 0, 0})},
      {"operator>", [](auto& x) { return x[0] > x[1]; }, {ties, a}, numbers({0, 1, 1})},
      {"operator>=", [](auto& x) { return x[0] >= x[1]; }, {a, ties}, numbers({1, 0, 0})},
      {"operator>= NaN", [](auto& x) { return x[0] >= 0; }, {odd}, numbers({0, 1, 0})},
      {"operator==", [](auto& x) { return x[0] == x[1]; }, {a, ties}, numbers({1, 0, 0})},
      {"operator!=", [](auto& x) { return x[0] != x[1]; }, {odd, odd}, numbers({1, 0, 0})},
      {"operator&&", [](auto& x) { return x[0] && x[1]; }, truths, numbers({1, 0, 0, 0})},
      {"operator||", [](auto& x) { return x[0] || x[1]; }, truths, numbers({1, 1, 1, 0})},
      {"operator!", [](auto& x) { return !x[0]; }, {truths[1]}, numbers({0, 1, 0, 1})},
      {"is_finite", [](auto& x) { return is_finite(x[0]); }, {numbers({nan, -infinity, 1e30})}, numbers({0, 0, 1})},
      {"select", [](auto& x) { return select(x[0] > 0, x[0], x[1]); }, {a, b}, numbers({1, 5, 3})},
      {"select NaN", [](auto& x) { return select(x[0] > 0, 7, x[1]); }, {a, numbers({nan, 1, nan})}, numbers({7, 1, 7}), false},
      {"abs", [](auto& x) { return abs(x[0]); }, {a}, numbers({1, 2, 3})},
      {"sign", [](auto& x) { return sign(x[0]); }, {numbers({-3, 0, 0.1})}, numbers({-1, 0, 1}), false},
      {"floor", [](auto& x) { return floor(x[0]); }, {numbers({-1.5, 0.5, 2.9})}, numbers({-2, 0, 2})},
      {"square", [](auto& x) { return square(x[0]); }, {a}, numbers({1, 4, 9})},
      {"sqrt", [](auto& x) { return sqrt(x[0]); }, {numbers({4, 0.25})}, numbers({2, 0.5})},
      {"rsqrt", [](auto& x) { return rsqrt(x[0]); }, {numbers({4, 0.25})}, numbers({0.5, 2})},
      {"exp", [](auto& x) { return exp(x[0]); }, {numbers({0, 1, -ln2})}, numbers({1, std::numbers::e, 0.5})},
      {"exp extremes", [](auto& x) { return exp(x[0]); }, {numbers({nan, 1000, -1000, -infinity})}, numbers({nan, infinity, 0, 0}), false},
      {"log", [](auto& x) { return log(x[0]); }, {numbers({1, std::numbers::e, 0.5})}, numbers({0, 1, -ln2})},
      {"log extremes", [](auto& x) { return log(x[0]); }, {numbers({0, -1, infinity, nan})}, numbers({-infinity, nan, infinity, nan}), false},
      {"log1p", [](auto& x) { return log1p(x[0]); }, {numbers({0, 1, -0.5})}, numbers({0, ln2, -ln2})},
      {"sin", [](auto& x) { return sin(x[0]); }, {numbers({0, pi / 6, -pi / 2})}, numbers({0, 0.5, -1})},
      {"cos", [](auto& x) { return cos(x[0]); }, {numbers({0, pi / 3, pi})}, numbers({1, 0.5, -1})},
      {"erf", [](auto& x) { return erf(x[0]); }, {numbers({0, 1, -0.5})}, numbers({0, 0.8427007929497149, -0.5204998778130465})},
      {"tanh", [](auto& x) { return tanh(x[0]); }, {numbers({0, ln2, -ln2})}, numbers({0, 0.6, -0.6})},
      {"tanh extremes", [](auto& x) { return tanh(x[0]); }, {odd}, numbers({nan, 1, -1}), false},
      {"sigmoid", [](auto& x) { return sigmoid(x[0]); }, {numbers({0, 2 * ln2, -2 * ln2})}, numbers({0.5, 0.8, 0.2})},
      {"sigmoid extremes", [](auto& x) { return sigmoid(x[0]); }, {odd}, numbers({nan, 1, 0}), false},
      {"relu", [](auto& x) { return relu(x[0]); }, {a}, numbers({1, 0, 3})},
      {"softplus", [](auto& x) { return softplus(x[0]); }, {numbers({0, 1000, -1000})}, numbers({ln2, 1000, 0})},
      {"cast", [](auto& x) { return cast(x[0], int32); }, {numbers({-1.5, 0.5, 2.9})}, integers({-1, 0, 2})},
      {"cast boolean", [](auto& x) { return cast(x[0], boolean); }, {ties}, numbers({1, 0, 1})},
      {"identity", [](auto& x) { return identity(x[0]); }, {a}, a},
      {"stop_gradient", [](auto& x) { return stop_gradient(x[0]); }, {a}, a, false},
      {"stop_gradient slope", [](const Exprs& x) { return grad(x[0] * stop_gradient(x[0]), x[0]); }, {a}, a, false},
      {"zeros_like", [](auto& x) { return zeros_like(x[0]); }, {a}, numbers({0, 0, 0})},
      {"ones_like", [](auto& x) { return ones_like(x[0]); }, {a}, numbers({1, 1, 1})}};
  // clang-format on
}

std::vector<Case> shaped_cases() {
  const Tensor m = numbers({2, 3}, {1, 5, 3, 4, 2, 6});
  const Tensor n = numbers({3, 2}, {1, 0, -1, 2, 0, 1});
  const Tensor cube = numbers({2, 2, 2}, {1, 2, 3, 4, 0, 1, -1, 2});
  const Tensor v = numbers({1, -2, 3});
  const Tensor scores = numbers({2, 2}, {0, 2 * ln2, 30, 30});
  const Tensor none = numbers({0, 3}, {});
  const Tensor picks = integers({2, 0, 2, 1});
  // clang-format off
  return {
      {"sum", [](auto& x) { return sum(x[0]); }, {m}, 21.0},
      {"sum of axes", [](auto& x) { return sum(x[0], {0, -1}, true); }, {cube}, numbers({1, 2, 1}, {4, 8})},
      {"sum of nothing", [](auto& x) { return sum(x[0], {0}); }, {none}, numbers({0, 0, 0})},
      {"mean", [](auto& x) { return mean(x[0]); }, {m}, 3.5},
      {"mean of rows", [](auto& x) { return mean(x[0], {1}); }, {m}, numbers({3, 4})},
      {"max", [](auto& x) { return max(x[0]); }, {m}, 6.0},
      {"max of columns", [](auto& x) { return max(x[0], {0}); }, {m}, numbers({4, 5, 6})},
      {"max NaN", [](auto& x) { return max(x[0], {1}); }, {numbers({2, 2}, {nan, 1, 1, nan})}, numbers({nan, nan}), false},
      {"min", [](auto& x) { return min(x[0]); }, {m}, 1.0},
      {"min of rows", [](auto& x) { return min(x[0], {-1}, true); }, {m}, numbers({2, 1}, {1, 2})},
      {"argmax", [](auto& x) { return argmax(x[0]); }, {scores}, numbers({1, 0})},
      {"argmax of columns", [](auto& x) { return argmax(x[0], 0); }, {m}, numbers({1, 0, 1})},
      {"log_sum_exp", [](auto& x) { return log_sum_exp(x[0]); }, {scores}, numbers({2, 1}, {std::log(5.0), 30 + ln2})},
      {"log_sum_exp of nothing possible", [](auto& x) { return log_sum_exp(x[0]); }, {numbers({-infinity, -infinity})}, numbers({-infinity}), false},
      {"softmax", [](auto& x) { return softmax(x[0]); }, {scores}, numbers({2, 2}, {0.2, 0.8, 0.5, 0.5})},
      {"softmax large", [](auto& x) { return softmax(x[0], 0); }, {numbers({2, 1}, {1000, -1000})}, numbers({2, 1}, {1, 0})},
      {"log_softmax", [](auto& x) { return log_softmax(x[0]); }, {scores}, numbers({2, 2}, {std::log(0.2), std::log(0.8), -ln2, -ln2})},
      {"matmul", [](auto& x) { return matmul(x[0], x[1]); }, {m, n}, numbers({2, 2}, {-4, 13, 2, 10})},
      {"matmul by a vector", [](auto& x) { return matmul(x[0], x[1]); }, {m, v}, numbers({0, 18})},
      {"matmul of vectors", [](auto& x) { return matmul(x[0], x[0]); }, {v}, 14.0},
      {"matmul with leading axes", [](auto& x) { return matmul(x[0], x[1]); }, {cube, numbers({2, 1}, {1, 2})}, numbers({2, 2, 1}, {5, 11, 2, 3})},
      {"matmul batched", [](auto& x) { return matmul(x[0], x[0]); }, {cube}, numbers({2, 2, 2}, {7, 10, 15, 22, -1, 2, -2, 3})},
      {"matmul of nothing", [](auto& x) { return matmul(transpose(x[0]), x[0]); }, {none}, Tensor::zeros(float64, {3, 3})},
      {"linear", [](auto& x) { return linear(x[0], x[1]); }, {v, m}, numbers({0, 18})},
      {"reshape", [](auto& x) { return reshape(x[0], {3, -1}); }, {m}, numbers({3, 2}, {1, 5, 3, 4, 2, 6})},
      {"expand_dims", [](auto& x) { return expand_dims(x[0], -1); }, {v}, numbers({3, 1}, {1, -2, 3})},
      {"squeeze", [](auto& x) { return squeeze(x[0], 0); }, {numbers({1, 2}, {1, 2})}, numbers({1, 2})},
      {"broadcast_to", [](auto& x) { return broadcast_to(x[0], {2, 3}); }, {v}, numbers({2, 3}, {1, -2, 3, 1, -2, 3})},
      {"transpose", [](auto& x) { return transpose(x[0]); }, {m}, numbers({3, 2}, {1, 4, 5, 2, 3, 6})},
      {"transpose in order", [](auto& x) { return transpose(x[0], {2, 0, 1}); }, {cube}, numbers({2, 2, 2}, {1, 3, 0, -1, 2, 4, 1, 2})},
      {"transpose of a computed square", [](auto& x) { return transpose(x[0] + x[0]) * x[0]; }, {numbers({2, 2}, {1, 2, 3, 4})}, numbers({2, 2}, {2, 12, 12, 32})},
      {"transpose of a computed cube", [](auto& x) { return transpose(-x[0], {1, 0, 2}); }, {cube}, numbers({2, 2, 2}, {-1, -2, 0, -1, -3, -4, 1, -2})},
      {"flip", [](auto& x) { return flip(x[0], 1); }, {m}, numbers({2, 3}, {3, 5, 1, 6, 2, 4})},
      {"slice", [](auto& x) { return slice(x[0], 1, 1, -1); }, {m}, numbers({2, 1}, {5, 2})},
      {"slice by index", [](auto& x) { return x[0][-1] * x[0][0]; }, {m}, numbers({4, 10, 18})},
      {"split", [](auto& x) { return split(reshape(x[0], {6}), 3)[1]; }, {m}, numbers({3, 4})},
      {"pad", [](auto& x) { return pad(x[0], 0, 2, 1); }, {v}, numbers({0, 0, 1, -2, 3, 0})},
      {"concat", [](auto& x) { return concat(x[0], x[1], x[0]); }, {numbers({2, 1}, {7, 8}), m}, numbers({2, 5}, {7, 1, 5, 3, 7, 8, 4, 2, 6, 8})},
      {"concat with nothing", [](auto& x) { return concat({x[0], x[1]}, 0); }, {none, m}, m},
      {"stack", [](auto& x) { return stack({x[0], -x[0]}, 1); }, {v}, numbers({3, 2}, {1, -1, -2, 2, 3, -3})},
      {"gather", [](auto& x) { return gather(x[0], x[1], 1); }, {m, picks}, numbers({2, 4}, {3, 1, 3, 5, 6, 4, 6, 2})},
      {"gather rows", [](auto& x) { return x[0][x[1]]; }, {n, picks}, numbers({4, 2}, {0, 1, 1, 0, 0, 1, -1, 2})},
      {"scatter_add", [](auto& x) { return scatter_add(x[0], x[1], x[2]); }, {v, picks, numbers({1, 2, 3, 4})}, numbers({3, 2, 7})},
      {"one_hot", [](auto& x) { return one_hot(x[0], 2); }, {integers({1, 2, -1})}, numbers({3, 2}, {0, 1, 0, 0, 0, 0})},
      {"sizes", [](const Exprs& x) { const Dim size = x[0].shape(0); return slice(x[0], 0, minimum(size / 2, 5), maximum(size - 1, 2)); }, {v}, numbers({-2})},
      {"require_shape", [](const Exprs& x) { return require_shape(x[0], {3}, "v"); }, {v}, v},
      {"variable", [](const Exprs& x) { return x[0] * x[0].graph().variable("scale", 2); }, {v}, numbers({2, -4, 6})},
      {"uniform", [](const Exprs& x) { return floor(x[0].graph().uniform(x[0].dtype(), x[0].shape())) + x[0]; }, {m}, m},
      {"arrays", [](const Exprs& x) {
         const auto squares = [](const TensorArray& a, Expr i) { return a.write(i, sum(a.stack() * a.stack())); };
         return foldl(squares, TensorArray::unstack(x[0]), x[1]).stack();
       }, {numbers({0.5, 1, 0}), integers({2, 0})}, numbers({2.8125, 1, 1.25})},
      {"arrays read by a loop", [](const Exprs& x) {
         const TensorArray a = TensorArray::unstack(x[0]);
         return map([&](Expr i) { return a.read(i) * a.write(0, a.read(i)).read(0); }, x[1]) + a.read(0);
       }, {v, picks}, numbers({10, 2, 10, 5})},
      {"arrays by rows", [](const Exprs& x) { return select_nbest(TensorArray::unstack(x[0]), x[1]).stack(); }, {m, picks}, numbers({2, 4}, {3, 1, 3, 5, 6, 4, 6, 2})},
      {"custom_gradient", [](const Exprs& x) {
         return custom_gradient(x, [](const Exprs& in) { return Exprs{exp(in[0])}; },
                                [](const Exprs&, const Exprs& out, const Exprs& g) { return Exprs{g[0] * out[0]}; })[0];
       }, {numbers({0, 1})}, numbers({1, std::numbers::e})}};
  // clang-format on
}

/// Long enough for whole vectors and a remainder.
Tensor repeated(const Tensor& tensor) {
  std::vector<double> values;
  const std::vector<double> once = tensor.to_vector<double>();
  for (int i = 0; i < 23; ++i) values.insert(values.end(), once.begin(), once.end());
  return numbers(values).cast(tensor.dtype());
}

const std::vector<Case>& all_cases() {
  static const std::vector<Case> cases = [] {
    std::vector<Case> all = shaped_cases();
    for (Case c : elementwise_cases()) {
      all.push_back(c);
      if (c.expected.rank() != 1) continue;
      c.name += ", long";
      c.expected = repeated(c.expected);
      for (Tensor& argument : c.arguments) argument = repeated(argument);
      all.push_back(c);
    }
    return all;
  }();
  return cases;
}

/// A case on inputs of one floating type, whose sizes are constants or left to the call.
struct Instance {
  Instance(const Case& c, DType dtype, bool free_sizes) {
    for (const Tensor& argument : c.arguments) {
      std::vector<Axis> shape;
      for (const std::int64_t size : argument.shape())
        shape.push_back(free_sizes && size != 1 ? Axis("size" + std::to_string(size)) : Axis(size));
      arguments.push_back(is_floating(argument.dtype()) ? argument.cast(dtype) : argument);
      inputs.push_back(graph.input("x" + std::to_string(inputs.size()), arguments.back().dtype(), shape));
    }
    output = c.rule.on_tensors(inputs);
  }

  bool differentiable() const { return is_floating(output.dtype()) && is_floating(inputs[0].dtype()); }

  Graph graph;
  Exprs inputs;
  Tensors arguments;
  Expr output;
};

TEST(Ops, GiveTheirValuesAndDerivatives) {
  for (const Case& c : all_cases()) {
    for (const bool free_sizes : {false, true}) {
      SCOPED_TRACE(c.name + (free_sizes ? ", free sizes" : ""));
      const Instance single(c, float32, free_sizes);
      const Instance twice(c, float64, free_sizes);
      expect_values(single.inputs, {single.output}, single.arguments, {c.expected}, 2e-6);
      expect_values(twice.inputs, {twice.output}, twice.arguments, {c.expected}, 1e-13);
      if (!c.smooth || !twice.differentiable()) continue;
      expect_derivatives(twice.inputs, {twice.output}, twice.arguments);
      expect_agreement(single.inputs, with_derivatives(single.inputs, {single.output}), single.arguments, 2e-4);
    }
  }
}

TEST(Ops, ActOnBothSidesOfANeuralVariable) {
  for (const Case& c : all_cases()) {
    if (c.rule.on_neurals == nullptr) continue;
    SCOPED_TRACE(c.name);
    Instance instance(c, float64, false);
    Neurals operands;
    for (std::size_t i = 0; i < c.arguments.size(); ++i)
      operands.emplace_back(instance.inputs[i], instance.graph.constant(c.arguments[i]));
    const NeuralVariable result = c.rule.on_neurals(operands);
    const CompileOptions reference{.device = Device::reference()};
    EXPECT_TRUE(close(compile(instance.inputs, {result.train()}, reference).call(c.arguments)[0], c.expected));
    EXPECT_TRUE(close(compile({}, {result.test()}, reference)()[0], c.expected));
  }
}

TEST(Ops, TheTableReachesEveryPrimitive) {
  std::set<const Op*> reached;
  for (const Case& c : all_cases()) {
    const Instance instance(c, float64, true);
    const Exprs results = c.smooth ? with_derivatives(instance.inputs, {instance.output}) : Exprs{instance.output};
    for (const Node* node : nodes_needed(results, root_scope(instance.graph))) reached.insert(node->op);
    for (const Loop* loop : loops_of(results)) {
      for (const Node* node : nodes_needed(loop->results(), loop->scope)) reached.insert(node->op);
    }
  }
  for (const Op* op : all_ops()) EXPECT_TRUE(reached.contains(op)) << op->name;
}

TEST(Ops, TheTableNamesEveryPublicOp) {
  std::set<std::string> named;
  for (const Case& c : all_cases()) {
    if (c.rule.on_neurals != nullptr) named.insert(c.name.substr(0, c.name.find(' ')));
  }
  int declarations = 0;
  for (const std::string& line : source_lines("include/gyre/core/ops.hpp")) {
    if (!line.starts_with("Expr ") && !line.starts_with("std::vector<Expr> ")) continue;
    const std::size_t begin = line.find(' ') + 1;
    EXPECT_TRUE(named.contains(line.substr(begin, line.find('(') - begin))) << line;
    ++declarations;
  }
  EXPECT_GT(declarations, 60);
}

TEST(Ops, PhiloxGivesThePublishedValues) {
  // The 10000th value of a default `std::philox4x32`, and Random123's for all bits set.
  EXPECT_EQ(philox({2499, 0, 0, 0}, 20111115, 0)[3], 1955073260U);
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U), (PhiloxWords{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
}

TEST(Ops, DrawsHaveTheirMoments) {
  Graph graph(3);
  const Expr uniform = graph.uniform(float64, {200, 100});
  const Expr normal = graph.normal(float64, {200, 100});
  expect_values({}, {mean(uniform), mean(square(uniform)), mean(normal), mean(square(normal)), mean(uniform * normal)},
                {}, {0.5, 1.0 / 3, 0.0, 1.0, 0.0}, 0.04);
}

}  // namespace
}  // namespace gyre::testing
