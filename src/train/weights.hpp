#pragma once

#include <map>
#include <string>
#include <vector>

#include "gyre/core/graph.hpp"

namespace gyre {

/// Values of variables, by name. They share memory with the variables until those next change.
using Weights = std::map<std::string, Tensor>;

Weights values_of(const std::vector<Variable>& variables);
/// Every variable must be in `weights`.
void set_values(const std::vector<Variable>& variables, const Weights& weights);

bool all_finite(const Tensor& tensor);
bool all_finite(const Weights& weights);

}  // namespace gyre
