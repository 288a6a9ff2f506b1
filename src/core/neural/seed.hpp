#pragma once

#include <cstdint>
#include <string>

namespace gyre {

/// A seed for the parameter `name`. FNV-1a, since `std::hash` differs between platforms.
inline std::uint64_t seed_for(std::uint64_t seed, const std::string& name) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : std::to_string(seed) + ":" + name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace gyre
