#pragma once

#include "gyre/layers/registry.hpp"

namespace gyre {

/// The whole `gyre` program, for a `main` of your own whose configs can name the types in `registry`. The built-in data
/// types are added to it. Prints its own errors, and returns the exit status: 0, 2 for a fault in the command line,
/// config, data or model file, and 1 for any other.
int run_command_line(int argc, const char* const* argv, Registry registry = {});

}  // namespace gyre
