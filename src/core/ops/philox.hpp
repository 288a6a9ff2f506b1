#pragma once

#include <array>
#include <cstdint>

namespace gyre {

using PhiloxWords = std::array<std::uint32_t, 4>;

/// Philox 4x32 with ten rounds (Salmon, Moraes, Dror and Shaw, 2011), which C++26 has as `std::philox4x32`.
constexpr PhiloxWords philox(PhiloxWords words, std::uint32_t key_low, std::uint32_t key_high) {
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round, key_low += 0x9E3779B9, key_high += 0xBB67AE85) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * words[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words[2];
    words = {static_cast<std::uint32_t>(second >> 32) ^ words[1] ^ key_low, static_cast<std::uint32_t>(second),
             static_cast<std::uint32_t>(first >> 32) ^ words[3] ^ key_high, static_cast<std::uint32_t>(first)};
  }
  return words;
}

}  // namespace gyre
