#pragma once

#include "gyre/core/tensor.hpp"

namespace gyre {

/// The exponential of a square float64 matrix. Throws if an element of either is not finite.
Tensor matrix_exp(Tensor matrix);

}  // namespace gyre
