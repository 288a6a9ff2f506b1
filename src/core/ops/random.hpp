#pragma once

#include "core/op.hpp"

namespace gyre {

/// Fills rows `begin` up to `end` of a `uniform` node's result, counting all axes but the last as rows.
void draw_uniform_rows(const Evaluation& evaluation, std::int64_t begin, std::int64_t end);

}  // namespace gyre
