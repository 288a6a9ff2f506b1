#include <sstream>

#include "gyre/core/grad.hpp"
#include "gyre/layers/layers.hpp"
#include "support/backends.hpp"

namespace gyre::testing {
namespace {

/// Checks a layer on embeddings of 36 columns against the reference back end, and gives its schedule.
std::string schedule_on_embeddings(Layer& layer, std::int64_t classes, bool ragged, bool trains = true) {
  Graph graph(1);
  std::vector<Expr> inputs{graph.input("ids", int32, {"steps", "batch"})};
  if (ragged) inputs.push_back(graph.input("lengths", int32, {"batch"}));
  Embedding embedding(Options{{"size", 36}, {"classes", classes}});
  const NeuralVariable vectors = embedding(NeuralVariable(inputs[0], inputs[0], ragged ? inputs[1] : Expr()));
  const Expr y = layer(vectors).train();
  std::vector<Expr> outputs{y};
  std::vector<Expr> weights;
  for (const Variable& variable : graph.variables()) weights.push_back(variable.stored());
  // The embeddings have a second use, whose gradient must be kept.
  if (trains) outputs = grad(sum(sin(y)) + sum(cos(vectors.train())), weights);
  outputs.push_back(y);

  const Function function = compile(inputs, outputs, {.threads = 2});
  const Function reference = compile(inputs, outputs, {.device = Device::reference()});
  std::mt19937 random(1);
  for (const std::int64_t steps : {9, 0, 1}) {
    std::vector<Tensor> arguments{random_tensor(random, int32, {steps, 5}, 0, static_cast<double>(classes))};
    if (ragged) arguments.push_back(random_tensor(random, int32, {5}, 0, static_cast<double>(steps + 1)));
    const std::vector<Tensor> actual = function.call(arguments);
    const std::vector<Tensor> expected = reference.call(arguments);
    for (std::size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(close(actual[i], expected[i], 1e-4)) << "output " << i << " of " << steps << " steps";
  }
  return function.schedule();
}

/// Whether a loop does any product with the embeddings' 36 columns.
bool multiplies_each_vector(const std::string& schedule) {
  std::istringstream lines(schedule);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  ") && (line.find("[36, ") != std::string::npos || line.find(", 36]") != std::string::npos))
      return true;
  }
  return false;
}

TEST(SmallTables, AreMultipliedBeforeTheLookUpInTraining) {
  for (const bool ragged : {false, true}) {
    LSTM lstm(Options{{"size", 10}, {"layers", 2}});
    GRU gru(Options{{"size", 7}, {"bidirectional", true}});
    for (Layer* layer : std::initializer_list<Layer*>{&lstm, &gru}) {
      const std::string schedule = schedule_on_embeddings(*layer, 11, ragged);
      EXPECT_FALSE(multiplies_each_vector(schedule)) << schedule;
    }
  }
}

TEST(SmallTables, LargeOnesAndInferenceAreLeftAlone) {
  LSTM first(10);
  EXPECT_TRUE(multiplies_each_vector(schedule_on_embeddings(first, 300, false)));
  LSTM second(10);
  EXPECT_TRUE(multiplies_each_vector(schedule_on_embeddings(second, 11, false, false)));
}

}  // namespace
}  // namespace gyre::testing
