#pragma once

#include <string>

#include "gyre/core/options.hpp"

namespace gyre {

/// Reads the option "missing".
inline std::string missing_option(const Options& options) {
  return options.get("missing", "error",
                     "What becomes of a missing input: a fault, the value before it, the training mean, or its row is "
                     "dropped.",
                     one_of({"error", "previous", "mean", "drop"}));
}

/// The end of the message about a missing input.
inline constexpr const char* missing_remedy = R"(; set "missing" to "previous", "mean" or "drop")";

}  // namespace gyre
