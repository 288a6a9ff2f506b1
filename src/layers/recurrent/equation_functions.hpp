#pragma once

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "layers/recurrent/equation_values.hpp"

namespace gyre {

/// A function or operator of a config's cell.
struct EquationFunction {
  static constexpr std::size_t many = std::numeric_limits<std::size_t>::max();

  std::string name;
  /// How many arguments it takes, apart from a name in quotes and those with a keyword.
  std::size_t fewest = 1;
  std::size_t most = fewest;
  ValueShape (*shape)(const CellCall&) = nullptr;
  /// Empty for a function that the cell applies itself, as it needs a parameter, a state or the batch.
  std::function<NeuralVariable(const CellCall&)> apply;
  /// Of its result, if all arguments are fixed.
  Origin origin = Origin::fixed;
  /// Whether it has parameters, and so takes their name in quotes first.
  bool named = false;
  std::vector<std::string> keywords;
  /// For errors, where the number of arguments does not say enough.
  std::string example;
};

const std::vector<EquationFunction>& equation_functions();

}  // namespace gyre
