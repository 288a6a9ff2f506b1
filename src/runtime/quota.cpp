#include "runtime/quota.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <span>
#include <vector>

namespace gyre {
namespace {

std::optional<int> cores_for(double quota, double period) {
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounded down: threads that use up a fraction of a core are stopped, and stall the rest.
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

/// The folders from the top of a hierarchy down to the group at `path`. A container may see a group on the way as the
/// top, while its path still starts at the host's.
std::vector<std::filesystem::path> groups_down_to(const std::filesystem::path& top, const std::filesystem::path& path) {
  const std::filesystem::path relative = path.relative_path();
  const std::vector<std::filesystem::path> parts(relative.begin(), relative.end());
  for (std::size_t hidden = 0; hidden < parts.size(); ++hidden) {
    std::vector<std::filesystem::path> groups{top};
    for (const std::filesystem::path& part : std::span(parts).subspan(hidden)) groups.push_back(groups.back() / part);
    if (std::error_code ignored; std::filesystem::is_directory(groups.back(), ignored)) return groups;
  }
  return {top};
}

/// Version 2 names no controllers, and has one hierarchy. In version 1, the folder need not list them in the
/// membership's order: CentOS 7 has "cpuacct,cpu" in "cpu,cpuacct".
std::vector<std::string> hierarchies_of(const std::string& controllers) {
  if (controllers.empty()) return {""};
  if (("," + controllers + ",").find(",cpu,") == std::string::npos) return {};
  return {controllers, "cpu,cpuacct", "cpu"};
}

}  // namespace

std::optional<int> container_quota(const std::string& membership_file, const std::string& control_groups) {
  std::optional<int> lowest;
  std::ifstream membership(membership_file);
  for (std::string line; std::getline(membership, line);) {
    // A line is id:controllers:path.
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    for (const std::string& hierarchy : hierarchies_of(line.substr(first + 1, second - first - 1))) {
      const std::filesystem::path top = std::filesystem::path(control_groups) / hierarchy;
      // A limit anywhere on the way down applies.
      for (const std::filesystem::path& group : groups_down_to(top, line.substr(second + 1))) {
        if (const std::optional<int> cores = quota_in(group)) lowest = std::min(*cores, lowest.value_or(*cores));
      }
    }
  }
  return lowest;
}

}  // namespace gyre
