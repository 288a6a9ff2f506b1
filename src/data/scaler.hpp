#pragma once

#include <span>
#include <string>

#include "gyre/core/options.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// Reads the option "scale".
std::string scale_option(const Options& options, const char* fallback);

/// Sets the offset and scale of a field of numbers from its rows, one after another. NaN is passed over, and a constant
/// column is only shifted.
void fit_scaler(Field& field, std::span<const float> rows, const std::string& method);

/// The same from numbers as their file has them. A column is fitted as float32 holds it, unless it is far from zero and
/// float64 is allowed. Warns of a column that loses its variation.
void fit_scaler(Field& field, std::span<const double> rows, const std::string& method, bool allows_float64,
                const DataContext& context);

}  // namespace gyre
