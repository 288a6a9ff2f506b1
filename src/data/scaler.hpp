#pragma once

#include <span>
#include <string>

#include "gyre/core/options.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {

/// Reads the option "scale".
std::string scale_option(const Options& options, const char* fallback);

/// Sets the offset and scale of a field of numbers from its rows, one after another. NaN is passed over, and a constant
/// column is only shifted.
void fit_scaler(Field& field, std::span<const float> rows, const std::string& method);

}  // namespace gyre
