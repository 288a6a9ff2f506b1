#pragma once

#include <string>

namespace gyre::cuda {

/// Throws `InputError` unless NVRTC is installed.
void require_compiler();

/// Machine code for an architecture such as 90. It is kept in the user's cache folder, and compiled only if not there.
std::string machine_code(const std::string& source, int architecture);

}  // namespace gyre::cuda
