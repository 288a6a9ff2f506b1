// A plugin with what no built-in layer does, for the tests of exports.
#include <fstream>
#include <limits>

#include "gyre/core/arrays.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/core/print.hpp"
#include "gyre/layers/initializers.hpp"
#include "gyre/layers/recurrent.hpp"
#include "gyre/layers/registry.hpp"

namespace {

using namespace gyre;

/// Differs from the standard cell only for an input that no random trial would meet.
class NearlyRnn : public RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const NeuralVariable from_input = linear(select(x == 7.25, 0, x), weight("weight_ih", {size(), x.dim()}));
    return {tanh(from_input + linear(state[0], weight("weight_hh", {size(), size()})))};
  }
};

/// A function of each element, or of each vector along the last axis.
template <Expr (*Compute)(const Expr&)>
class Formula : public Layer {
 public:
  using Layer::Layer;

  bool causal() const override { return true; }

 private:
  Expr compute_tensor(const Expr& x) override { return Compute(x); }
};

/// A loop with no bound, with a branch inside it.
Expr newton_root(const Expr& x) {
  const Expr square = x * x + 1;
  const auto unfinished = [&](const Expr& root) { return max(abs(root * root / square - 1)) > 1e-6; };
  const auto improve = [&](const Expr& root) {
    return cond(
        max(root) > 2, [&] { return (root + square / root) / 2; }, [&] { return root / 2 + square / root / 2; });
  };
  return while_loop(unfinished, improve, square);
}

/// Writes an array out of order in a loop, and takes a gradient through it.
Expr through_arrays(const Expr& x) {
  const TensorArray empty(x.graph(), 4, x.dtype(), x.shape());
  const auto write = [&](const TensorArray& array, const Expr& i) {
    return array.write((i + 2) % 3, tanh(x + array.read(2)) * sigmoid(array.read(0) - x));
  };
  const Expr total = sum(foldl(write, empty, x.graph().iota(int64, 3)).stack(), {0});
  return total + grad(sum(total), x);
}

Expr with_integers(const Expr& x) {
  const Expr whole = cast(floor(x * 2), int32);
  const Expr flag = select(x > 0, whole / 2 == 0, (whole % 3 == 1) < (x < -1));
  const Expr places = x.graph().constant(Tensor::of<std::int64_t>({2, 0, 2}));
  return scatter_add(flip(x, -1), places, x, -1) + cast(flag || whole / -3 == 1, float32) +
         cast(expand_dims(argmax(x), -1), float32);
}

Expr in_float64(const Expr& narrow) {
  const Expr x = cast(narrow, float64);
  const Expr mixed = matmul(tanh(x), x.graph().full(float64, {3, 3}, 0.3)) + sin(x) * cos(x) + sign(x) * floor(x) / 9;
  const Expr bent = softmax(mixed) + softplus(x) * sigmoid(-x) + pow(rsqrt(1 + abs(x)), 0.3) + log(maximum(x, 1));
  return cast(bent + cast(expand_dims(argmax(x), -1), float64), float32);
}

/// Casts that saturate, and integers that wrap around.
Expr integer_limits(const Expr& x) {
  const Expr narrow = cast(x, int32);
  const Expr wide = cast(x, int64);
  std::vector<Expr> parts{narrow, cast(wide, int32), wide, narrow + narrow, abs(narrow), narrow / 3};
  for (Expr& part : parts) part = cast(part, float32);
  return concat(parts, -1);
}

/// A weighted sum of the steps so far, which starts from a learned value. It ignores the lengths.
class RunningSum : public Layer {
 public:
  using Layer::Layer;

  bool causal() const override { return true; }

 private:
  Expr compute_tensor(const Expr& x) override {
    const Expr start = x.graph().zeros(x.dtype(), {x.shape(1), x.shape(2)}) +
                       parameter("start", {x.shape(-1).value()}, init::constant(0.5));
    const auto add = [](const Expr& total, const Expr& element) { return total / 2 + element; };
    return scan(add, start, x).outputs;
  }
};

/// Two states, one of them the step before, and an output that is neither.
class Smoother : public Layer {
 public:
  using Layer::Layer;

  bool causal() const override { return true; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override {
    const NeuralVariable zero(x.graph().zeros(dtype(), {x.train().shape(1), x.dim()}));
    const Expr mixing = weight("mixing", {x.dim(), x.dim()}, init::constant(0.2));
    const auto smooth = [&](const auto& state, const NeuralVariable& element) {
      const auto& [level, before] = state;
      const NeuralVariable next = tanh(linear(level, mixing) + element - before);
      return Emit{std::tuple{next, element}, next + before};
    };
    return scan(smooth, std::tuple{zero, zero}, x).outputs;
  }
};

Expr erf_in_float64(const Expr& x) { return cast(erf(cast(x, float64)), float32); }

/// The ops and constants of model files that nothing above uses. It mixes rows and steps.
Expr rare_ops(const Expr& x) {
  Graph& graph = x.graph();
  const Dim& steps = x.shape(0);
  const Expr matrix = graph.constant(Tensor::of<float>({3, 3}, {0.1F, -0.2F, 0.3F, 0.4F, 0, -0.6F, 0.7F, 0.8F, -0.9F}));
  const Expr slopes = grad(sum(tanh(matmul(x, matrix)) + sigmoid(linear(x, matrix))), matrix);
  const Expr early = slice(pad(slice(x, 0, 0, minimum(steps, 2)), 0, 1, maximum(steps, 2)), 0, 0, steps);
  const Expr doubled = slice(concat({x, -x}, 0), 0, 1, 1 + (2 * steps + 1) / 2) + x * graph.value_of(steps + 1);

  const TensorArray array = TensorArray::unstack(x);
  const Expr forked = grad(sum(array.write(0, cos(x[0])).stack() * array.write(1, x[0]).stack()), x);
  const List list = List(graph, float32, x[0].shape()).push(x[0]).push(x[1]);
  const Expr chosen = select_nbest(list, flip(graph.iota(int32, x.shape(1)), 0)).pop().second;
  const auto add_until_large = [](const Expr& total, const Expr& row, LoopStep& step) {
    step.until(step.index() >= 1 && max(total) > 0.1);
    return total + row;
  };
  const Expr stopped = mean(scan(add_until_large, zeros_like(x[0]), x).outputs, {0});

  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Expr odd = graph.constant(Tensor::of<float>({-0.0F, -infinity, std::numeric_limits<float>::quiet_NaN()}));
  const Expr kinds = cast(1 / odd < 0, float32) + cast(odd != odd, float32) + cast(cast(odd, int32) < 0, float32);
  return tanh(matmul(identity(x), slopes) / 9) + early + doubled / 9 + forked + chosen + stopped + kinds +
         erf(minimum(x, 0.5)) + log1p(sqrt(abs(x)));
}

Expr drawn(const Expr& x) {
  std::ofstream("graph.dot") << to_graphviz({x});
  return x;
}

}  // namespace

GYRE_PLUGIN(registry) {
  registry.add<NearlyRnn>("nearly_rnn", "For tests.");
  registry.add<Formula<newton_root>>("newton_root", "For tests.");
  registry.add<Formula<through_arrays>>("through_arrays", "For tests.");
  registry.add<Formula<with_integers>>("with_integers", "For tests.");
  registry.add<Formula<in_float64>>("in_float64", "For tests.");
  registry.add<Formula<integer_limits>>("integer_limits", "For tests.");
  registry.add<RunningSum>("running_sum", "For tests.");
  registry.add<Smoother>("smoother", "For tests.");
  registry.add<Formula<erf_in_float64>>("erf_in_float64", "For tests.");
  registry.add<Formula<rare_ops>>("rare_ops", "For tests.");
  registry.add<Formula<drawn>>("drawn", "For tests.");
}
