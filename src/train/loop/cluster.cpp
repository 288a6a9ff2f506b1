#include "train/loop/cluster.hpp"

#include <sched.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "core/messages/message.hpp"
#include "runtime/modules.hpp"
#include "train/loop/launcher.hpp"

namespace gyre {
namespace {

int seconds_until_rank_is_lost() {
  constexpr const char* name = "GYRE_RANK_TIMEOUT";
  const char* value = std::getenv(name);
  int seconds = 30;
  if (value == nullptr) return seconds;
  const char* end = value + std::strlen(value);
  const std::from_chars_result read = std::from_chars(value, end, seconds);
  if (read.ec != std::errc() || read.ptr != end || seconds < 2)
    fail<InputError>(name, " is \"", value, "\", but must be a whole number of seconds, at least 2");
  return seconds;
}

}  // namespace

std::vector<std::int64_t> Cluster::gather(std::span<const std::int64_t> own) {
  std::vector<double> counts(static_cast<std::size_t>(size()));
  counts[static_cast<std::size_t>(rank())] = static_cast<double>(own.size());
  sum(counts);
  std::vector<double> all(static_cast<std::size_t>(std::reduce(counts.begin(), counts.end())));
  auto next = all.begin() + static_cast<std::ptrdiff_t>(std::reduce(counts.begin(), counts.begin() + rank()));
  for (const std::int64_t value : own) *next++ = static_cast<double>(value);
  sum(all);
  return {all.begin(), all.end()};
}

int own_cores(Cluster& cluster, std::span<const int> allowed, std::optional<int> quota) {
  std::vector<double> users(CPU_SETSIZE);
  for (const int core : allowed) users.at(static_cast<std::size_t>(core)) = 1;
  cluster.sum_on_machine(users);
  double share = 1e-6;
  for (const int core : allowed) share += 1 / users[static_cast<std::size_t>(core)];
  const auto cores = static_cast<int>(share);
  return std::max(1, quota ? std::min(cores, *quota / cluster.local_size()) : cores);
}

std::vector<int> allowed_cores() {
  cpu_set_t mask;
  // It fails only on a machine with more cores than the mask holds.
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) std::memset(&mask, 0xff, sizeof(mask));
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

std::unique_ptr<Cluster> join_cluster() {
  const std::optional<Launch> launch = launch_among_several();
  if (!launch) return std::make_unique<Cluster>();

  const std::string cause = message("A launcher started this process among others (", launch->evidence, "), but ");
  constexpr const char* alternative = " For a separate run in each process, give --alone.";
  const ModuleEntry entry = find_module_entry("libgyre_mpi.so", "gyre_join_mpi_cluster");
  if (entry.function == nullptr) {
    fail(cause, "Gyre's MPI module cannot be loaded (", entry.problem,
         "). Install the package gyre-mpi, or an MPI library (Debian: libopenmpi-dev or libmpich-dev) and build Gyre "
         "again with -DGYRE_WITH_MPI=ON.",
         alternative);
  }
  std::unique_ptr<Cluster> cluster(reinterpret_cast<Cluster* (*)(int)>(entry.function)(seconds_until_rank_is_lost()));
  // An MPI library that does not understand the launcher makes each process a job of its own.
  const bool is_first = launch->evidence.ends_with("=0");
  if (launch->processes > 0 ? cluster->size() != launch->processes : cluster->size() == 1 && !is_first) {
    fail(cause, cluster->library(), ", which Gyre was built with, finds ", cluster->size(),
         ". Use that library's own mpiexec, or srun with the --mpi that suits it (pmix for Open MPI, pmi2 for MPICH), "
         "or build Gyre with the launcher's MPI (-DMPI_C_COMPILER=its mpicc).",
         alternative);
  }
  return cluster;
}

}  // namespace gyre
