#pragma once

#include <functional>

#include "gyre/core/grad.hpp"
#include "gyre/core/neural_variable.hpp"
#include "support/backends.hpp"

namespace gyre::testing {

/// A model of sequences with its output, and the gradients of a loss by the input and by every variable.
struct TrainingGraph {
  using Model = std::function<NeuralVariable(const NeuralVariable&)>;

  TrainingGraph(const Model& model, std::int64_t input_width, bool ragged) : width(input_width) {
    inputs.push_back(graph.input("x", float32, {"steps", "batch", width}));
    if (ragged) inputs.push_back(graph.input("lengths", int32, {"batch"}));
    const Expr y = model(NeuralVariable(inputs[0], inputs[0], ragged ? inputs[1] : Expr())).train();
    std::vector<Expr> leaves{inputs[0]};
    for (const Variable& variable : graph.variables()) leaves.push_back(variable.stored());
    outputs = grad(sum(sin(y)), leaves);
    outputs.push_back(y);
  }

  /// Ragged lengths include 0 and are in no order.
  std::vector<Tensor> arguments(std::int64_t steps, std::int64_t batch) const {
    std::mt19937 random(static_cast<unsigned>(steps + batch));
    std::vector<Tensor> values{random_tensor(random, float32, {steps, batch, width})};
    std::vector<std::int32_t> lengths;
    for (std::int64_t row = 0; row < batch; ++row)
      lengths.push_back(static_cast<std::int32_t>(row == 1 ? 0 : steps - row * 3 % (steps + 1)));
    if (inputs.size() > 1) values.push_back(Tensor::of(lengths));
    return values;
  }

  void expect_agreement(const Function& function, std::int64_t steps, std::int64_t batch) {
    graph.random_state().reset();
    const std::vector<Tensor> actual = function.call(arguments(steps, batch));
    graph.random_state().reset();
    const std::vector<Tensor> expected =
        compile(inputs, outputs, {.device = Device::reference()}).call(arguments(steps, batch));
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(close(actual[i], expected[i], 1e-3))
          << "output " << i << " of " << steps << " steps, batch " << batch;
    }
  }

  Graph graph{1};
  std::int64_t width;
  std::vector<Expr> inputs;
  std::vector<Expr> outputs;
};

}  // namespace gyre::testing
