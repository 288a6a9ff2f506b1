#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace gyre {

/// The processes that train one model together. All make the same calls in the same order. The base is a process that
/// is on its own.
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

  /// Replaces each element by its sum over all ranks. Every rank gets the same bits.
  virtual void sum(std::span<float> /*values*/) {}
  virtual void sum(std::span<double> /*values*/) {}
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

/// Under `mpirun`, loads the MPI module and joins the other ranks. Elsewhere, it loads nothing.
std::unique_ptr<Cluster> join_cluster();

}  // namespace gyre
