#pragma once

#include <string>
#include <vector>

#include "gyre/runtime/function.hpp"

namespace gyre {

/// The time of each layer and op, and the schedules, as text.
std::string describe_profile(const std::vector<Function>& functions);

}  // namespace gyre
