#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime/cpu/kernels.hpp"
#include "runtime/estimate.hpp"

// Rough speeds of a processor, for deciding how threads share work. docs/performance.md says where they come from.
namespace gyre::cpu {

/// Two vectors in each cycle, less what the kernel loses.
inline double multiply_adds_per_cycle() { return 1.8 * static_cast<double>(product_kernels().lanes); }
/// For each instruction of a row program other than a product.
constexpr double elements_per_cycle = 4;
/// For one core: a stream of weights from the shared cache, and a copy to or from memory or another core's cache.
constexpr double streamed_bytes_per_cycle = 16;
constexpr double copied_bytes_per_cycle = 6;
/// For all cores together, as eight channels of memory give.
constexpr double machine_bytes_per_cycle = 48;

inline double product_cycles(std::int64_t lines, std::int64_t depth, std::int64_t columns) {
  return static_cast<double>(lines) * static_cast<double>(depth) * static_cast<double>(columns) /
         multiply_adds_per_cycle();
}

/// To hand out the parts of a region and wait for them all.
inline double barrier_cycles(int threads) { return threads > 1 ? 1500 + 150.0 * threads : 0; }

/// For the first region of some work: threads that have been idle may be asleep, and their caches are cold.
inline double wake_cycles(int threads) { return 6 * barrier_cycles(threads); }

/// For each of so many threads to move these bytes to or from memory at the same time.
inline double memory_cycles(double bytes, int threads) {
  return bytes / std::min(copied_bytes_per_cycle, machine_bytes_per_cycle / threads);
}

/// One parallel region, in which the threads have equal shares of the arithmetic and of the bytes.
inline Estimate evenly_shared(double cycles, double bytes, int threads) {
  return {cycles, cycles / threads + memory_cycles(bytes / threads, threads) + barrier_cycles(threads),
          threads > 1 ? 1.0 : 0.0, bytes / threads};
}

/// How many threads pay for themselves on work of about so many cycles.
inline int useful_threads(double cycles, int threads) {
  constexpr double min_cycles_per_thread = 12000;
  return static_cast<int>(std::clamp(cycles / min_cycles_per_thread, 1.0, static_cast<double>(threads)));
}

}  // namespace gyre::cpu
