#pragma once

#include <functional>

#include "gyre/runtime/function.hpp"

namespace gyre {

/// Gives the first inputs of the next call, or none. It must not throw.
using NextInputs = std::function<std::vector<Tensor>()>;

/// As `Function::call`. A GPU asks for `next` while it works, and copies those tensors meanwhile.
std::vector<Tensor> call_and_prepare(const Function& function, const std::vector<Tensor>& inputs,
                                     const NextInputs& next);

}  // namespace gyre
