// Trains a small RNN twice, without and with a penalty on the gradient of its output by its input. The penalty is
// itself a gradient through the loop, so training on it takes a second derivative.
#include <iostream>
#include <random>

#include "gyre/gyre.hpp"

namespace {

using gyre::Expr;

constexpr int steps = 8;
constexpr int batch = 32;
constexpr int size = 8;

gyre::Tensor noise(std::mt19937& random, const gyre::Sizes& shape, float scale) {
  gyre::Tensor result = gyre::Tensor::zeros(gyre::float32, shape);
  std::uniform_real_distribution<float> distribution(-scale, scale);
  for (float& value : result.mutable_values<float>()) value = distribution(random);
  return result;
}

struct Outcome {
  double error;
  double sensitivity;
};

Outcome train(double penalty) {
  std::mt19937 random(1);
  gyre::Graph graph;
  const Expr input = graph.input("input", gyre::float32, {"steps", "batch", 1});
  const gyre::Variable weight = graph.variable("weight", noise(random, {size, 1 + size}, 0.4F));
  const gyre::Variable head = graph.variable("head", noise(random, {size}, 0.4F));

  const auto step = [&](Expr h, Expr x) { return tanh(linear(concat(x, h), weight)); };
  const Expr output = matmul(gyre::foldl(step, graph.zeros(gyre::float32, {input.shape(1), size}), input), head);
  const Expr error = mean(square(output - sum(input, {0, 2}) / 4));
  // Rows are independent, so the gradient of the outputs' sum holds each row's own.
  const Expr sensitivity = mean(sum(square(grad(output, input)), {0, 2}));

  const std::vector<gyre::Variable> parameters{weight, head};
  const std::vector<Expr> gradients = grad(error + penalty * sensitivity, parameters);
  for (std::size_t i = 0; i < parameters.size(); ++i) parameters[i].assign(parameters[i] - 0.1 * gradients[i]);
  const gyre::Function learn =
      gyre::compile({input}, {error, sensitivity}, {.updates = graph.get_updates(), .threads = 1});

  for (int i = 0; i < 400; ++i) learn(noise(random, {steps, batch, 1}, 1));
  const std::vector<gyre::Tensor> last = learn(noise(random, {steps, 1000, 1}, 1));
  const Outcome outcome{last[0].item<double>(), last[1].item<double>()};
  std::cout << "penalty " << penalty << ": error " << outcome.error << ", squared gradient " << outcome.sensitivity
            << '\n';
  return outcome;
}

}  // namespace

int main() {
  const Outcome plain = train(0);
  const Outcome penalised = train(0.3);
  return plain.error < 0.02 && penalised.sensitivity < 0.5 * plain.sensitivity ? 0 : 1;
}
