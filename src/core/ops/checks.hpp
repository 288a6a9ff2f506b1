#pragma once

#include <span>

#include "core/graph/node.hpp"

// What ops check at run time, for back ends that do not use their reference kernels.
namespace gyre {

/// For a slice or a pad.
void check_part(const Node& node, std::int64_t begin, std::int64_t size, std::int64_t whole);
/// For a `check_shape`.
void check_sizes(const Node& node, const Sizes& shape, std::span<const std::int64_t> expected);
std::int64_t checked_array_position(const Tensor& position);
void check_length(const Loop& loop, std::int64_t steps, std::int64_t row, std::int64_t length);

}  // namespace gyre
