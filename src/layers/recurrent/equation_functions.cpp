#include "layers/recurrent/equation_functions.hpp"

#include <algorithm>

#include "layers/common.hpp"

namespace gyre {
namespace {

using Arguments = const std::vector<NeuralVariable>&;

EquationFunction unary(const char* name, Expr (*function)(const Expr&)) {
  return {name, 1, [function](Arguments a) { return lift(function, a[0]); }};
}

/// Comparisons give 1 or 0.
EquationFunction binary(const char* name, Expr (*function)(const Operand&, const Operand&)) {
  return {name, 2, [function](Arguments a) {
            const NeuralVariable result = lift(function, a[0], a[1]);
            return result.dtype() == boolean ? cast(result, a[0].dtype()) : result;
          }};
}

/// A cell's numbers arrive as values without axes, which `clamp` would give half of the gradient at a tie.
NeuralVariable clamp_arguments(Arguments a) {
  const NeuralVariable raised = a[1].rank() == 0 ? select(a[0] <= a[1], a[1], a[0]) : maximum(a[0], a[1]);
  return a[2].rank() == 0 ? select(raised >= a[2], a[2], raised) : minimum(raised, a[2]);
}

std::vector<EquationFunction> all_functions() {
  std::vector<EquationFunction> functions{
      binary("+", operator+),
      binary("-", operator-),
      binary("*", operator*),
      binary("/", operator/),
      binary("<", operator<),
      binary("<=", operator<=),
      binary(">", operator>),
      binary(">=", operator>=),
      binary("maximum", maximum),
      binary("minimum", minimum),
      unary("negate", operator-),
      unary("abs", abs),
      unary("sign", sign),
      unary("square", square),
#define GYRE_UNARY(name, ...) unary(#name, name),
#define GYRE_BINARY(name, ...) binary(#name, name),
#include "core/ops/elementwise.inc"
      unary("stop_gradient", stop_gradient),
      unary("sum", [](const Expr& x) { return sum(x, {-1}, true); }),
      unary("mean", [](const Expr& x) { return mean(x, {-1}, true); }),
      {"clamp", 3, clamp_arguments},
      {"select", 3, [](Arguments a) { return select(a[0] != 0, a[1], a[2]); }},
  };
  for (const ActivationFunction& activation : activation_functions()) {
    if (std::ranges::count(functions, activation.name, &EquationFunction::name) > 0) continue;
    functions.push_back(unary(activation.name, activation.function));
  }
  return functions;
}

}  // namespace

const std::vector<EquationFunction>& equation_functions() {
  static const std::vector<EquationFunction> functions = all_functions();
  return functions;
}

}  // namespace gyre
