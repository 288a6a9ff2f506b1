#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/options.hpp"

namespace gyre {

/// As `Options::fail`, for a value that works but is hardly what was meant. A warning is kept once, however often the
/// options are read.
void add_warning(const Options& options, std::string_view name, std::string_view problem);

/// Those of `options` and of all objects within it, each with its location.
std::vector<std::string> warnings_of(const Options& options);

}  // namespace gyre
