#include "train/weights.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"

namespace gyre {

Weights values_of(const std::vector<Variable>& variables) {
  Weights weights;
  for (const Variable& variable : variables) weights.emplace(variable.name(), variable.value());
  return weights;
}

void set_values(const std::vector<Variable>& variables, const Weights& weights) {
  for (const Variable& variable : variables) {
    const auto found = weights.find(variable.name());
    if (found == weights.end()) fail("There is no value for the variable ", variable.name());
    variable.set(found->second);
  }
}

bool all_finite(const Tensor& tensor) {
  const auto finite = [](auto value) { return std::isfinite(value); };
  if (tensor.dtype() == float32) return std::ranges::all_of(tensor.values<float>(), finite);
  return tensor.dtype() != float64 || std::ranges::all_of(tensor.values<double>(), finite);
}

bool all_finite(const Weights& weights) {
  return std::ranges::all_of(weights, [](const auto& entry) { return all_finite(entry.second); });
}

}  // namespace gyre
