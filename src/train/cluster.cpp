#include "train/cluster.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "core/message.hpp"

namespace gyre {
namespace {

std::filesystem::path module_path() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&module_path), &library);
  return std::filesystem::path(library.dli_fname).replace_filename("libgyre_mpi.so");
}

}  // namespace

std::unique_ptr<Cluster> join_cluster() {
  const char* ranks = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (ranks == nullptr || std::string_view(ranks) == "1") return std::make_unique<Cluster>();

  // Open MPI's own plugins look its symbols up globally.
  void* module = dlopen(module_path().c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* join = module == nullptr ? nullptr : dlsym(module, "gyre_join_mpi_cluster");
  if (join == nullptr) {
    fail("Training under mpirun needs Gyre's MPI module (", dlerror(),
         "). Install the package gyre-mpi, or Open MPI (Debian: libopenmpi-dev) and build Gyre again with "
         "-DGYRE_WITH_MPI=ON.");
  }
  return std::unique_ptr<Cluster>(reinterpret_cast<Cluster* (*)()>(join)());
}

}  // namespace gyre
