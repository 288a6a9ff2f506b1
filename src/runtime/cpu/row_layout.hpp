#pragma once

#include <vector>

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/slots.hpp"

namespace gyre::cpu {

/// How a row program runs at one set of sizes: on how many threads, in which tiles, and where in each thread's memory
/// its buffers lie.
struct RowLayout {
  RowLayout() = default;
  RowLayout(const RowPlan& plan, Slots& slots, int threads);

  struct Stage {
    std::size_t begin;
    std::size_t end;
    RowPhase phase;
    std::int64_t tile_rows = 1;
  };

  std::int64_t rows = 0;
  std::int64_t steps = 1;
  /// The shares of the rows, each with threads of its own.
  int parts = 1;
  /// The threads of each part, which then has one row. They share out its groups, and its hoisted and sunk work.
  int crew = 1;
  /// Threads that share each large product, when there is one part.
  int team = 1;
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
  std::int64_t outer_scratch_offset = 0;
  /// The floats that a thread needs. The first has its accumulators in the results, and so needs fewer.
  std::int64_t memory = 0;
  std::int64_t memory_of_first = 0;
};

}  // namespace gyre::cpu
