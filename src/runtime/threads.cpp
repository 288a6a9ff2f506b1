#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "gyre/runtime/function.hpp"
#include "runtime/quota.hpp"

namespace gyre {

int default_threads() {
  static const std::optional<int> quota = container_quota();
  // One set holds only 1,024 processors.
  std::array<cpu_set_t, 8> allowed{};
  sched_getaffinity(0, sizeof(allowed), allowed.data());
  int threads = std::max(1, CPU_COUNT_S(sizeof(allowed), allowed.data()));
  // Schedulers and users limit all numerical libraries with this variable.
  const char* limit = std::getenv("OMP_NUM_THREADS");
  if (const long given = limit == nullptr ? 0 : std::strtol(limit, nullptr, 10); given > 0 && given < threads)
    threads = static_cast<int>(given);
  return std::min(threads, quota.value_or(threads));
}

}  // namespace gyre
