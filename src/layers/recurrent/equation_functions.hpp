#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gyre/core/neural_variable.hpp"

namespace gyre {

/// A function or operator of a config's cell that has no parameters.
struct EquationFunction {
  std::string name;
  std::size_t arguments = 1;
  std::function<NeuralVariable(const std::vector<NeuralVariable>&)> apply;
};

const std::vector<EquationFunction>& equation_functions();

}  // namespace gyre
