// A body that divides by its input gives NaN in a finished row, which holds zeros. None may reach a gradient.
#include "core/checks.hpp"

namespace gyre::testing {
namespace {

using Inner = std::function<Expr(const Expr& h, const Expr& x, const Expr& w)>;

Expr pull(const Expr& h, const Expr& x, const Expr& w) { return tanh(linear(h / x, w)); }

std::map<std::string, Inner> inner_loops() {
  return {{"captures the input",
           [](Expr h, Expr x, Expr w) { return scan([&](Expr y) { return pull(y, x, w); }, h, {.steps = 2}).carry; }},
          {"divides a carry that rows share",
           [](Expr h, Expr x, Expr w) {
             const auto body = [&](Expr time) { return Emit{time + 1, tanh(linear(time / x, w))}; };
             return h * sum(scan(body, h.graph().constant(1.0), {.steps = 2}).outputs, {0});
           }},
          {"runs along the input",
           [](Expr h, Expr x, Expr w) {
             return foldl([&](Expr y, Expr column) { return pull(y, expand_dims(column, 1), w); }, h, transpose(x));
           }},
          {"has the rows last",
           [](Expr h, Expr x, Expr w) {
             const auto body = [&](Expr y) { return transpose(pull(transpose(y), x, w)); };
             return transpose(scan(body, transpose(h), {.steps = 2}).outputs[1]);
           }},
          {"is nested",
           [](Expr h, Expr x, Expr w) {
             const auto body = [&](Expr y) {
               return scan([&](Expr z) { return pull(z, x, w); }, y, {.steps = 2}).carry;
             };
             return scan(body, h, {.steps = 2}).carry;
           }},
          {"has checkpoints",
           [](Expr h, Expr x, Expr w) {
             return scan([&](Expr y) { return pull(y, x, w); }, h, {.steps = 5, .checkpoint = true}).carry;
           }},
          {"stops by itself",
           [](Expr h, Expr x, Expr w) {
             const auto body = [&](Expr y, LoopStep& step) {
               step.until(step.index() >= 1);
               return pull(y, x, w);
             };
             return scan(body, h, ScanOptions{}).carry;
           }},
          {"has lengths of its own",
           [](Expr h, Expr x, Expr w) {
             const Expr counts = 1 + cast(sum(x, {1}) > 2.5, int32);
             return scan([&](Expr y) { return pull(y, x, w); }, h, {.steps = 2, .lengths = counts}).carry;
           }},
          {"comes before the division",
           [](Expr h, Expr x, Expr w) {
             return pull(scan([&](Expr y) { return tanh(linear(y, w)); }, h, {.steps = 2}).carry, x, w);
           }},
          {"comes after the division", [](Expr h, Expr x, Expr w) {
             return scan([&](Expr y) { return tanh(linear(y, w)); }, h / x, {.steps = 2}).carry;
           }}};
}

TEST(InnerLoops, PaddingHasNoEffectOnGradients) {
  const Tensor padded = numbers({3, 2, 2}, {1, 2, 0.7, 1.1, 1.5, 0.9, nan, nan, nan, nan, nan, nan});
  const Tensor matrix = numbers({2, 2}, {0.5, -0.3, 0.2, 0.8});
  for (const auto& [name, inner] : inner_loops()) {
    SCOPED_TRACE(name);
    Graph graph;
    const Expr xs = graph.input("xs", float64, {"steps", "batch", 2});
    const Expr w = graph.input("w", float64, {2, 2});
    const Expr lengths = graph.input("lengths", int32, {"batch"});
    const auto objective = [&, step = inner](const Expr& given) {
      const auto body = [&](Expr h, Expr x) { return step(h, x, w); };
      return sum(square(scan(body, graph.full(float64, {xs.shape(1), 2}, 0.5), xs, {.lengths = given}).outputs));
    };
    const auto derivatives = [&](const Expr& y) { return Exprs{y, grad(y, w)}; };

    const Function alone = compile({xs, w}, derivatives(objective({})), {.device = Device::reference()});
    const Tensors first = alone(numbers({2, 1, 2}, {1, 2, 1.5, 0.9}), matrix);
    const Tensors second = alone(numbers({1, 1, 2}, {0.7, 1.1}), matrix);
    std::vector<double> gradient = first[1].to_vector<double>();
    for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] += second[1].values<double>()[i];

    const Exprs ragged = derivatives(objective(lengths));
    const Tensors arguments{padded, matrix, integers({2, 1})};
    expect_values({xs, w, lengths}, {ragged[0], ragged[1]}, arguments,
                  {first[0].item<double>() + second[0].item<double>(), numbers({2, 2}, gradient)}, 1e-9);
    expect_derivatives({xs, w, lengths}, {ragged[0]}, arguments);
  }
}

}  // namespace
}  // namespace gyre::testing
