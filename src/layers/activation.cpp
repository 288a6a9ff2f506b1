#include "gyre/layers/activation.hpp"

#include <array>
#include <numbers>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"

namespace gyre {
namespace {

constexpr double usual_leak = 0.01;

Expr leaky_relu(const Expr& x, const Operand& slope) { return select(x > 0, x, slope * x); }

/// The exponential never sees a large argument, which would put NaN in the gradient.
Expr elu(const Expr& x, double alpha) { return select(x > 0, x, alpha * (exp(select(x > 0, 0, x)) - 1)); }

constexpr auto functions = std::to_array<ActivationFunction>({
    {"identity", "Passes its input on.", [](const Expr& x) { return x; }},
    {"sigmoid", "1 / (1 + exp(-x))", [](const Expr& x) { return sigmoid(x); }},
    {"tanh", "The hyperbolic tangent.", [](const Expr& x) { return tanh(x); }},
    {"relu", "max(x, 0)", [](const Expr& x) { return relu(x); }},
    {"leaky_relu", "x above zero, and a small multiple of it below.",
     [](const Expr& x) { return leaky_relu(x, usual_leak); }},
    {"elu", "x above zero, and exp(x) - 1 below.", [](const Expr& x) { return elu(x, 1); }},
    {"selu", "The self-normalising elu.",
     [](const Expr& x) { return 1.0507009873554805 * elu(x, 1.6732632423543772); }},
    {"gelu", "x times the normal distribution function of x.",
     [](const Expr& x) { return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2))); }},
    {"silu", "x * sigmoid(x)", [](const Expr& x) { return x * sigmoid(x); }},
    {"softplus", "log(1 + exp(x))", [](const Expr& x) { return softplus(x); }},
    {"softsign", "x / (1 + abs(x))", [](const Expr& x) { return x / (1 + abs(x)); }},
    {"hard_sigmoid", "x / 6 + 0.5, kept from 0 to 1.", [](const Expr& x) { return clamp(x / 6 + 0.5, 0, 1); }},
    {"hard_tanh", "x, kept from -1 to 1.", [](const Expr& x) { return clamp(x, -1, 1); }},
    {"softmax", "Probabilities along the last axis.", [](const Expr& x) { return softmax(x); }},
    {"log_softmax", "Their logarithms.", [](const Expr& x) { return log_softmax(x); }},
});

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  names.reserve(functions.size());
  for (const ActivationFunction& function : functions) names.emplace_back(function.name);
  return names;
}

const ActivationFunction& find_function(const std::string& name) {
  for (const ActivationFunction& function : functions) {
    if (function.name == name) return function;
  }
  fail("there is no activation ", in_quotes(name), "; ", suggestion(name, function_names()));
}

}  // namespace

std::span<const ActivationFunction> activation_functions() { return functions; }

std::string read_activation(const Options& options, const char* fallback) {
  return options.get("activation", fallback, "The function that is applied to the result.", one_of(function_names()));
}

Expr activate(const std::string& name, const Expr& x) { return find_function(name).function(x); }

NeuralVariable activate(const std::string& name, const NeuralVariable& x) {
  return x.apply(find_function(name).function);
}

Activation::Activation(const std::string& function, const Options& options)
    : Layer(options), function_(find_function(function).function) {
  if (function != "leaky_relu") return;
  const double slope = options.get("slope", usual_leak, "The slope below zero.");
  function_ = [slope](const Expr& x) { return leaky_relu(x, slope); };
}

PReLU::PReLU(const Options& options)
    : Layer(options),
      slope_(options.get("slope", 0.25, "The slope below zero at the start of training.")),
      per_channel_(options.get("per_channel", false, "Whether each channel of the last axis has its own slope.")) {}

Expr PReLU::compute_tensor(const Expr& x) {
  return leaky_relu(x, parameter("weight", {per_channel_ ? x.shape(-1).value() : 1}, init::constant(slope_)));
}

}  // namespace gyre
