#pragma once

#include <string>

namespace gyre {

/// Gyre's version, and what its speed depends on in this process.
std::string version_text();

}  // namespace gyre
