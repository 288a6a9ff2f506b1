#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gyre {

/// The processes that train one model together. All make the same calls in the same order, from one thread at a time.
/// A call throws if a rank has died. The base is a process that is on its own.
class Cluster {
 public:
  Cluster() = default;
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  virtual ~Cluster() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }
  /// How many of the ranks run on this machine.
  virtual int local_size() const { return 1; }
  /// Among those.
  virtual int local_rank() const { return 0; }

  /// The name and the version of the MPI library.
  virtual std::string library() const { return {}; }

  /// Replaces each element by its sum over all ranks. Every rank gets the same bits.
  virtual void sum(std::span<double> /*values*/) {}
  /// The same, into other memory. Unless `awaited`, it takes longer and leaves the core to other work.
  virtual void sum(std::span<const float> own, std::span<float> sums, const std::atomic<bool>& /*awaited*/) {
    std::ranges::copy(own, sums.begin());
  }
  /// Over the ranks of this machine.
  virtual void sum_on_machine(std::span<double> /*values*/) {}
  /// The integers of all ranks, in their order. Each must fit a double.
  std::vector<std::int64_t> gather(std::span<const std::int64_t> own);
  /// Gives every rank the bytes of rank 0.
  virtual void broadcast(std::string& /*bytes*/) {}

  /// Ends a job that went well. A process that exits without it makes the launcher stop the others.
  virtual void finish() {}

  bool leads() const { return rank() == 0; }

  struct Rows {
    std::int64_t begin;
    std::int64_t end;
  };
  /// This rank's share of a batch. Rank 0 has a row if there is one.
  Rows share_of(std::int64_t rows) const {
    const auto border = [&](int before) { return (rows * before + size() - 1) / size(); };
    return {border(rank()), border(rank() + 1)};
  }
};

/// The cores that the process may run on.
std::vector<int> allowed_cores();
/// How many cores this rank has to itself. The ranks of a machine divide each core among those that are `allowed` on
/// it, and the container's `quota` among all.
int own_cores(Cluster& cluster, std::span<const int> allowed, std::optional<int> quota);

/// Under a launcher such as `mpirun` or `srun`, loads the MPI module and joins the other ranks, or throws. Elsewhere,
/// it loads nothing.
std::unique_ptr<Cluster> join_cluster();

}  // namespace gyre
