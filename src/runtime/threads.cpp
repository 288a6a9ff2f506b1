#include <omp.h>

#include <algorithm>

#include "gyre/runtime/function.hpp"
#include "runtime/quota.hpp"

namespace gyre {

int default_threads() {
  static const std::optional<int> quota = container_quota();
  // OpenMP's default follows the affinity mask and OMP_NUM_THREADS.
  const int allowed = std::min(omp_get_max_threads(), omp_get_num_procs());
  return std::min(allowed, quota.value_or(allowed));
}

}  // namespace gyre
