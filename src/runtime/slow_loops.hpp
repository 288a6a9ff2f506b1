#pragma once

#include <string>
#include <vector>

#include "gyre/runtime/function.hpp"

namespace gyre {

/// A sentence for each recurrence that does not get the fast form: why, and what to write instead.
std::vector<std::string> slow_loops(const Function& function);

}  // namespace gyre
