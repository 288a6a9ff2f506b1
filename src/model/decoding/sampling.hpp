#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace gyre {

/// Throws `InputError` for a value out of range.
void check_sampling(double temperature, std::int64_t top_k, double top_p);

/// A position, with a chance in proportion to its weight, among those that `top_k` and then `top_p` leave.
std::int32_t draw(std::vector<double> weights, std::int64_t top_k, double top_p, std::mt19937_64& random);

/// The seed for the input that is `position` further on. Two moves equal one, so a list may be decoded in pieces.
constexpr std::uint64_t seed_after(std::uint64_t seed, std::int64_t position) {
  return seed + static_cast<std::uint64_t>(position) * 0x9E3779B97F4A7C15;
}

}  // namespace gyre
