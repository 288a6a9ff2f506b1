#pragma once

#include <vector>

#include "gyre/data/reader.hpp"

namespace gyre {

/// For the registry, which this folder cannot see.
std::vector<ReaderType> builtin_readers();

}  // namespace gyre
