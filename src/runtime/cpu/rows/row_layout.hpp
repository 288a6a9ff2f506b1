#pragma once

#include <vector>

#include "runtime/cpu/rows/row_grid.hpp"

namespace gyre::cpu {

/// How a row program runs at one set of sizes: on how many threads, in which tiles, and where in each thread's memory
/// its buffers lie.
struct RowLayout {
  RowLayout() = default;
  RowLayout(const RowPlan& plan, Slots& slots, const RowWork& work, const Grid& chosen);

  struct Stage {
    std::size_t begin;
    std::size_t end;
    RowPhase phase;
    std::int64_t tile_rows = 1;
  };

  std::int64_t rows = 0;
  std::int64_t steps = 1;
  Grid grid;
  /// For each instruction: `RowWork::column_threads`.
  std::vector<int> column_threads;
  /// Those of a team that divide the rows of each step.
  int step_threads = 1;
  /// The most rows of the batch that a part takes through the steps together.
  std::int64_t rows_at_once = 0;
  /// The steps from one checkpoint to the next, or 1 if there are none.
  std::int64_t interval = 1;
  /// The most rows, over all its steps, in a chunk.
  std::int64_t chunk_rows = 0;
  std::vector<Stage> stages;

  /// For each buffer.
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> offsets;
  /// Whether each of a team has its own copy of the accumulator, and not only the leader.
  std::vector<bool> is_per_member;
  /// Where an outer product packs its operands: one of a member's own, and one that the team divides.
  std::int64_t outer_scratch_offset = 0;
  std::int64_t team_scratch_offset = 0;
  /// The floats that a team's leader needs. That of the first part has its accumulators in the results.
  std::int64_t memory = 0;
  std::int64_t memory_of_first = 0;
  std::int64_t memory_of_member = 0;

  std::int64_t first_step_row(int member) const { return rows_at_once * std::min(member, step_threads) / step_threads; }
};

}  // namespace gyre::cpu
