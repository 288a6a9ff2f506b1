#include "train/loop/cluster.hpp"

#include <cstdlib>

#include "core/messages/message.hpp"
#include "runtime/modules.hpp"

namespace gyre {

std::unique_ptr<Cluster> join_cluster() {
  const char* ranks = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (ranks == nullptr || std::string_view(ranks) == "1") return std::make_unique<Cluster>();

  const ModuleEntry entry = find_module_entry("libgyre_mpi.so", "gyre_join_mpi_cluster");
  if (entry.function == nullptr) {
    fail("Training under mpirun needs Gyre's MPI module (", entry.problem,
         "). Install the package gyre-mpi, or Open MPI (Debian: libopenmpi-dev) and build Gyre again with "
         "-DGYRE_WITH_MPI=ON.");
  }
  return std::unique_ptr<Cluster>(reinterpret_cast<Cluster* (*)()>(entry.function)());
}

}  // namespace gyre
