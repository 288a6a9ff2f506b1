#pragma once

#include <deque>

#include "runtime/cpu/rows/row_calls.hpp"

namespace gyre::cpu {

/// The calls of a row program for each thread of one part's team, and the order in which they run. The first member
/// leads: it hands out each run of calls, and waits for it.
class TeamCalls {
 public:
  TeamCalls(const RowPlan& plan, const RowLayout& layout, Context& context, int part);

  /// Finds each member's scratch memory. Not for use within a parallel region, since it may allocate.
  void prepare(int first_scratch, const RowMap& chunk);

  std::deque<RowCalls>& members() { return members_; }
  const std::deque<RowCalls>& members() const { return members_; }
  const RowCalls& leader() const { return members_.front(); }

  /// A phase that is not stepwise, for so many rows of the chunk.
  void run_phase(RowPhase phase, std::int64_t rows) const;
  /// The leader's stepwise stage at this index, for one step.
  void run_step(std::size_t stage, std::int64_t cursor, std::int64_t rows) const;

 private:
  const RowLayout& layout_;
  Context& context_;
  int part_;
  std::deque<RowCalls> members_;
};

}  // namespace gyre::cpu
