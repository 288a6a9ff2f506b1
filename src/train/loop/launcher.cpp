#include "train/loop/launcher.hpp"

#include <charconv>
#include <cstdlib>
#include <cstring>

#include "core/messages/message.hpp"

namespace gyre {

std::optional<Launch> launch_among_several() {
  // Open MPI's; MVAPICH's; that of MPICH, Intel MPI and Flux; srun's. Slurm's comes last, since the others use srun to
  // start one helper on each machine. SLURM_NTASKS will not do: a batch script has it too.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* value = std::getenv(name);
    int processes = 0;
    if (value != nullptr) std::from_chars(value, value + std::strlen(value), processes);
    if (processes == 1) return std::nullopt;
    if (processes > 1) return Launch{message(name, '=', value), processes};
  }
  // These launchers tell the number only to MPI.
  for (const char* name : {"PMIX_RANK", "PMI_RANK", "PMI_ID"}) {
    if (const char* value = std::getenv(name)) return Launch{message(name, '=', value)};
  }
  return std::nullopt;
}

}  // namespace gyre
