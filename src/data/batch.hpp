#pragma once

#include <cstdint>
#include <vector>

#include "gyre/data/reader.hpp"

namespace gyre {

std::int64_t batch_rows(const Batch& batch, const Signature& signature);

/// Rows `begin` up to `end`, as a rank takes its share. The number of steps stays.
Batch take_rows(const Batch& batch, const Signature& signature, std::int64_t begin, std::int64_t end);

/// 0 to `count` - 1 in an order that depends only on the arguments, on any platform.
std::vector<std::int64_t> shuffled_order(std::int64_t count, std::uint64_t seed, std::int64_t epoch);

}  // namespace gyre
