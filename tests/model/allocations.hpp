#pragma once

#include <cstdint>

namespace gyre::testing {

/// How often this program has called `operator new`, from any thread.
std::int64_t allocations();

}  // namespace gyre::testing
