#pragma once

#include "compile/flat/flat_builder.hpp"

// A flat program has only float32 kernels. For an int8 product it rounds the inputs, and multiplies them by weights
// that are rounded already.
namespace gyre {

/// False also for weights so many that a row program's integer kernels gain more than a flat program would.
bool suits_flat_int8_product(const Tensor& weights);

/// Each run of `depth` elements, as its integers times its scale.
Addresses rounded_to_int8(FlatBuilder& builder, const Addresses& lines, std::int64_t depth);

}  // namespace gyre
