#pragma once

#include "compile/program.hpp"

namespace gyre {

/// Writes each int8 product as float32 ops with the same result, for a back end that has no integer kernels.
Program expand_int8_products(Program program);

}  // namespace gyre
