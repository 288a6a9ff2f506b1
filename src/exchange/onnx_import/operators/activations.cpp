#include <algorithm>
#include <cctype>
#include <cmath>
#include <numbers>

#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

/// The minimum keeps an overflow in the side that is not taken out of the gradient.
Expr exponential_linear(const Expr& x, double alpha) { return select(x < 0, alpha * (exp(minimum(x, 0)) - 1), x); }

Expr hard_sigmoid(const Expr& x, double alpha, double beta) { return clamp(alpha * x + beta, 0, 1); }

constexpr Activation activation_table[] = {
    {"Affine", [](const Expr& x, double alpha, double beta) { return alpha * x + beta; }, 1, 0},
    {"Elu", [](const Expr& x, double alpha, double) { return exponential_linear(x, alpha); }, 1},
    {"HardSigmoid", hard_sigmoid, 0.2, 0.5},
    {"LeakyRelu", [](const Expr& x, double alpha, double) { return select(x < 0, alpha * x, x); }, 0.01},
    {"Relu", [](const Expr& x, double, double) { return relu(x); }},
    {"ScaledTanh", [](const Expr& x, double alpha, double beta) { return alpha * tanh(beta * x); }, 1, 1},
    {"Sigmoid", [](const Expr& x, double, double) { return sigmoid(x); }},
    {"Softplus", [](const Expr& x, double, double) { return softplus(x); }},
    {"Softsign", [](const Expr& x, double, double) { return x / (1 + abs(x)); }},
    {"Tanh", [](const Expr& x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", [](const Expr& x, double alpha, double) { return select(x > alpha, x, 0); }, 1}};

Expr activation_op(Call& c) {
  const Activation& activation = *find_activation(c.node.op);
  const double alpha = activation.alpha ? c.real("alpha", *activation.alpha) : 0;
  return activation.apply(c[0], alpha, activation.beta ? c.real("beta", *activation.beta) : 0);
}

Expr gelu_op(Call& c) {
  const Expr x = c[0];
  if (c.choice("approximate", {"none", "tanh"}) == "none") return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
  return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

Expr selu_op(Call& c) {
  return c.real("gamma", 1.0507009873554805) * exponential_linear(c[0], c.real("alpha", 1.6732632423543772));
}

Expr celu_op(Call& c) {
  const double alpha = c.real("alpha", 1);
  return relu(c[0]) + minimum(alpha * (exp(minimum(c[0], 0) / alpha) - 1), 0);
}

Expr shrink_op(Call& c) {
  const double bound = c.real("lambd", 0.5);
  const double bias = c.real("bias", 0);
  return select(c[0] < -bound, c[0] + bias, select(c[0] > bound, c[0] - bias, 0));
}

}  // namespace

const Activation* find_activation(std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  const auto* found = std::ranges::find_if(activation_table, [&](const Activation& activation) {
    return std::ranges::equal(activation.name, name, same_letter);
  });
  return found == std::end(activation_table) ? nullptr : found;
}

Operators activation_operators() {
  return {{"Celu", celu_op},
          {"Elu", activation_op},
          {"Gelu", gelu_op},
          {"HardSigmoid", activation_op},
          {"HardSwish", [](Call& c) { return c[0] * hard_sigmoid(c[0], 1.0 / 6, 0.5); }},
          {"LeakyRelu", activation_op},
          {"Mish", [](Call& c) { return c[0] * tanh(softplus(c[0])); }},
          {"PRelu", [](Call& c) { return select(c[0] < 0, c[0] * c.weight(1), c[0]); }},
          {"Relu", activation_op},
          {"Selu", selu_op},
          {"Shrink", shrink_op},
          {"Sigmoid", activation_op},
          {"Softplus", activation_op},
          {"Softsign", activation_op},
          {"Swish", [](Call& c) { return c[0] * sigmoid(c.real("alpha", 1) * c[0]); }},
          {"Tanh", activation_op},
          {"ThresholdedRelu", activation_op}};
}

}  // namespace gyre::onnx_import
