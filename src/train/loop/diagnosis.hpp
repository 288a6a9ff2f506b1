#pragma once

#include <string>
#include <vector>

#include "gyre/data/reader.hpp"
#include "layers/network/network.hpp"

namespace gyre {

/// Follows a loss or a gradient that is not finite back to where that began, and describes the location. Empty if this
/// batch gives none. NaN that the network leaves out, as for a missing target, is not blamed.
std::string find_non_finite(const Network& network, const std::vector<Variable>& parameters, const Batch& batch);

}  // namespace gyre
