#pragma once

#include <string>

#include "gyre/core/json.hpp"
#include "gyre/core/tensor.hpp"

namespace gyre {

/// Nested lists. Throws `InputError` for a number that is not finite, which JSON cannot hold.
Json to_lists(const Tensor& tensor);
/// Throws `InputError`, starting with `location`, unless the lists hold finite numbers in exactly this shape.
Tensor from_lists(const Json& lists, const Sizes& shape, const std::string& location);

/// Between Keras's layouts and PyTorch's, either way.
Tensor with_axes_reversed(const Tensor& tensor);
/// Between Keras's GRU gates (update, reset, candidate) and PyTorch's (reset, update, candidate), along the first axis.
Tensor with_first_gates_swapped(Tensor tensor);

}  // namespace gyre
