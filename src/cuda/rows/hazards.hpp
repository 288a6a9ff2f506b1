#pragma once

#include <span>

#include "cuda/rows/team.hpp"

namespace gyre::cuda {

/// A view that an instruction reads or writes in memory.
struct Access {
  RowView view;
  bool writes;
  Spread spread;
  /// Each element is touched only by the thread that the spread gives it to.
  bool is_own;
};

/// Finds where the threads of a team need a barrier: between two accesses to the same memory by different threads, of
/// which at least one writes.
class Hazards {
 public:
  explicit Hazards(std::int64_t unit) : unit_(unit) {}

  /// Whether a barrier must come before these, which are then noted as made after it.
  bool need_barrier(std::span<const Access> accesses);
  void pass_barrier() { pending_.clear(); }
  /// Since the last barrier.
  const std::vector<Access>& pending() const { return pending_; }

 private:
  bool conflict(const Access& a, const Access& b) const;

  std::int64_t unit_;
  std::vector<Access> pending_;
};

}  // namespace gyre::cuda
