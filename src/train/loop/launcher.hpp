#pragma once

#include <optional>
#include <string>

namespace gyre {

/// How a launcher such as `mpirun` or `srun` started this process.
struct Launch {
  /// The environment variable that tells, with its value.
  std::string evidence;
  /// 0 if the launcher does not say.
  int processes = 0;
};

/// Nothing for a process that is known to be the only one, as in a Slurm batch script.
std::optional<Launch> launch_among_several();

}  // namespace gyre
