#pragma once

#include <unistd.h>

#include <cstdint>

namespace gyre::cpu {

/// The sizes of one core's data caches, in floats.
struct Caches {
  std::int64_t l1;
  std::int64_t l2;
};

inline const Caches& caches() {
  // The C library does not know them on every processor.
  const auto floats = [](int name, std::int64_t usual_bytes) {
    return (sysconf(name) > 0 ? sysconf(name) : usual_bytes) / 4;
  };
  static const Caches sizes{floats(_SC_LEVEL1_DCACHE_SIZE, 32 << 10), floats(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
  return sizes;
}

}  // namespace gyre::cpu
