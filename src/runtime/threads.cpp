#include <omp.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "gyre/runtime/function.hpp"
#include "runtime/threads.hpp"

namespace gyre {
namespace {

std::optional<int> cores_for(double quota, double period) {
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounded down: threads that wait by spinning would use up a fraction of a core and then stall the rest.
  return std::max(1, static_cast<int>(std::min(quota / period, 1e6)));
}

std::optional<int> quota_in(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (std::ifstream(group / "cpu.max") >> quota >> period) return cores_for(quota, period);
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return cores_for(quota, period);
}

}  // namespace

std::optional<int> container_quota(const std::string& membership_file, const std::string& control_groups) {
  std::optional<int> lowest;
  std::ifstream membership(membership_file);
  for (std::string line; std::getline(membership, line);) {
    // A line is id:controllers:path. Version 2 names no controllers.
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    std::filesystem::path group = std::filesystem::path(control_groups) / line.substr(first + 1, second - first - 1);
    // A limit anywhere on the way down applies. A container sees its own group at the top.
    for (const std::filesystem::path& part : std::filesystem::path(line.substr(second + 1))) {
      group /= part.relative_path();
      if (const std::optional<int> cores = quota_in(group)) lowest = std::min(*cores, lowest.value_or(*cores));
    }
  }
  return lowest;
}

int default_threads() {
  static const std::optional<int> quota = container_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  // OpenMP's default follows the affinity mask and OMP_NUM_THREADS.
  const int allowed = std::min(omp_get_max_threads(), omp_get_num_procs());
  return std::min(allowed, quota.value_or(allowed));
}

}  // namespace gyre
