// The benchmark's cells with matrix states, against the peers' equations as PyTorch computes them in float64.
#include "../apps/gyre-bench/matrix_cells.hpp"

#include <fstream>
#include <sstream>

#include "gyre/core/grad.hpp"
#include "gyre/core/json.hpp"
#include "gyre/core/neural_variable.hpp"
#include "support/backends.hpp"

namespace gyre::testing {
namespace {

/// As in make_matrix_fixture.py.
Tensor pattern(const Sizes& shape) {
  Tensor result = Tensor::zeros(float32, shape);
  std::int64_t index = 0;
  for (float& value : result.mutable_values<float>()) {
    value = static_cast<float>(index * index % 101) / 50 - 1;
    ++index;
  }
  return result;
}

TEST(MatrixCells, OutputsAndGradientsMatchThePeersEquations) {
  std::ostringstream text;
  text << std::ifstream(std::string(std::getenv("GYRE_SOURCE_DIR")) + "/tests/compile/matrix_values.json").rdbuf();
  const Json cells = Json::parse(text.str());
  ASSERT_EQ(cells.keys().size(), 3U);
  for (const std::string& name : cells.keys()) {
    Graph graph;
    const Expr x = graph.input("x", float32, {"steps", "batch", 5});
    const std::unique_ptr<Layer> cell = bench::make_matrix_cell(name, 32, 2);
    const Expr y = (*cell)(NeuralVariable(x)).train();
    std::vector<Expr> leaves{x};
    std::vector<std::string> keys{"y", "x"};
    for (const Parameter& parameter : cell->parameters()) {
      parameter.variable.set(pattern(parameter.variable.value().shape()));
      leaves.push_back(parameter.variable.stored());
      keys.emplace_back(1, parameter.variable.name().back());
    }
    const Function function = compile({x}, flatten(std::pair{y, grad(mean(square(y)), leaves)}));
    EXPECT_NE(function.schedule().find("recompute: "), std::string::npos) << function.schedule();
    const std::vector<Tensor> actual = function(pattern({18, 2, 5}));
    ASSERT_EQ(actual.size(), cells.at(name).keys().size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const std::string& key = keys[i];
      const auto expected = cells.at(name).at(key).as<std::vector<double>>();
      const std::vector<double> values = actual[i].to_vector<double>();
      ASSERT_EQ(values.size(), expected.size());
      double largest = 0;
      double error = 0;
      for (std::size_t j = 0; j < values.size(); ++j) {
        largest = std::max(largest, std::abs(expected[j]));
        error = std::abs(values[j] - expected[j]) <= error ? error : std::abs(values[j] - expected[j]);
      }
      EXPECT_LT(error, 1e-4 * largest) << name << ": " << key;
    }
  }
}

}  // namespace
}  // namespace gyre::testing
