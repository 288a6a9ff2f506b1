#pragma once

#include <optional>
#include <string>

namespace gyre {

/// The whole cores that Linux's control groups allow the process, if they set a limit.
std::optional<int> container_quota(const std::string& membership_file = "/proc/self/cgroup",
                                   const std::string& control_groups = "/sys/fs/cgroup");

}  // namespace gyre
