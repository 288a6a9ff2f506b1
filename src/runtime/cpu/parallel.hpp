#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/cpu/cost_model.hpp"

namespace gyre::cpu {

/// Where part `part` of `parts` begins, if parts begin at multiples of `grain`.
inline std::int64_t part_begin(std::int64_t count, std::int64_t part, std::int64_t parts, std::int64_t grain = 1) {
  return std::min(count, (count + grain - 1) / grain * part / parts * grain);
}

void run_parts(int parts, int threads_each, void (*work)(const void* context, int part), const void* context);

/// A host program's way of running parts, with denormals flushed. The calling thread does part 0, before any other.
using HostThreads = void (*)(int parts, void (*work)(const void* context, int part), const void* context);
/// Has the calling thread's regions run on the host's threads, which would else spin on the cores that Gyre's need.
/// Null goes back to Gyre's own.
void use_host_threads(HostThreads run);

/// Calls `work(part)`, which must not throw, for each part. A part may run on any thread, even after another on the
/// same one, so results depend on the number of parts alone and no part may wait for another. Each has `threads_each`
/// threads for its own calls of this function.
template <class Work>
void in_parallel(int parts, const Work& work, int threads_each = 1) {
  if (parts == 1) return work(0);
  run_parts(
      parts, threads_each, [](const void* context, int part) { (*static_cast<const Work*>(context))(part); }, &work);
}

}  // namespace gyre::cpu
