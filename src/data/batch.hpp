#pragma once

#include <cstdint>
#include <vector>

#include "gyre/data/reader.hpp"

namespace gyre {

std::int64_t batch_rows(const Batch& batch, const Signature& signature);

/// Rows `begin` up to `end`, as a rank takes its share. The number of steps stays.
Batch take_rows(const Batch& batch, const Signature& signature, std::int64_t begin, std::int64_t end);

}  // namespace gyre
