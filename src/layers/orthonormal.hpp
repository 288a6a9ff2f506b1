#pragma once

#include "gyre/core/tensor.hpp"

namespace gyre {

/// Makes the rows or the columns of a float64 matrix orthonormal, whichever are fewer.
Tensor orthonormal(Tensor matrix);

}  // namespace gyre
