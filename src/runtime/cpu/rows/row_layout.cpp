// Cache blocking for a row program, at three levels:
//
//   part     the rows of the batch that one team takes, which is usually one thread
//   chunk    the rows of a part over several steps; the buffers that pass between stages should fit in L2
//   tile     the rows of a chunk that go through one stage together; its buffers should fit in L1
//
// Buffers whose lifetimes do not overlap share memory. A thread's scratch memory starts with what each member of a team
// has for itself, such as tile buffers. Only the leader's goes on, with the chunk and the states.
#include "runtime/cpu/rows/row_layout.hpp"

#include <algorithm>
#include <utility>

#include "runtime/cpu/caches.hpp"
#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {
namespace {

/// These leave some of each cache for other data, such as the weights.
std::int64_t tile_budget_floats() { return caches().l1 * 3 / 4; }
std::int64_t chunk_budget_floats() { return caches().l2 * 3 / 4; }

constexpr std::int64_t max_chunk_rows = 1024;
/// Products gain little from more rows, so a chunk is longer only if it then still nearly fits in L1.
constexpr std::int64_t ample_chunk_rows = 128;
/// So that a tile of one-element rows is whole vectors.
constexpr std::int64_t tile_rows_multiple = 16;

/// Whole cache lines, and one more so that buffers of equal size don't share cache sets.
std::int64_t with_cache_padding(std::int64_t floats) {
  return (floats + cache_line_floats - 1) / cache_line_floats * cache_line_floats + cache_line_floats;
}

struct Lifetime {
  std::size_t buffer;
  std::size_t first = 0;
  std::size_t last = 0;
};

/// First-fit allocation: gives each buffer the lowest offset that is free for its whole life, and returns the end of
/// the highest. With 0 `rows`, it lays out one row without padding.
std::int64_t assign_offsets(const std::vector<Lifetime>& lifetimes, const std::vector<std::int64_t>& sizes,
                            std::int64_t rows, std::int64_t base, std::vector<std::int64_t>& offsets) {
  const auto end_of = [&](const Lifetime& x) {
    return offsets[x.buffer] + (rows > 0 ? with_cache_padding(sizes[x.buffer] * rows) : sizes[x.buffer]);
  };
  std::int64_t top = base;
  std::vector<Lifetime> live;
  for (const Lifetime& next : lifetimes) {
    std::erase_if(live, [&](const Lifetime& other) { return other.last < next.first; });
    offsets[next.buffer] = base;
    auto above = live.begin();
    for (; above != live.end() && end_of(next) > offsets[above->buffer]; ++above) offsets[next.buffer] = end_of(*above);
    live.insert(above, next);
    top = std::max(top, end_of(next));
  }
  return top;
}

/// The memory that each row needs for these buffers.
std::int64_t floats_per_row(const std::vector<Lifetime>& lifetimes, const std::vector<std::int64_t>& sizes) {
  std::vector<std::int64_t> offsets(sizes.size());
  return assign_offsets(lifetimes, sizes, 0, 0, offsets);
}

/// In order of first use. Tile buffers live from one region or instruction to another, and chunk buffers for whole
/// stages. The stepwise stages alternate, and so count as one. So does each phase for buffers that a team shares, since
/// its members do not wait for one another after each stage.
std::vector<Lifetime> lifetimes_of(const RowPlan& plan, Storage storage, std::size_t begin, std::size_t end,
                                   bool are_shared) {
  std::size_t time = 0;
  std::vector<Lifetime> lifetimes;
  for (std::size_t i = begin; i < end; ++i) {
    const RowInstruction& instruction = plan.instructions[i];
    const RowInstruction& previous = plan.instructions[i == begin ? i : i - 1];
    const bool in_one_region = instruction.region >= 0 && instruction.region == previous.region;
    const bool in_one_stage =
        instruction.stage == previous.stage || (is_stepwise(instruction.phase) && is_stepwise(previous.phase));
    const bool in_one_shared_phase = are_shared && instruction.phase == previous.phase;
    if (!in_one_shared_phase && !(storage == Storage::tile ? in_one_region : in_one_stage)) ++time;
    const auto note = [&](const RowView& view) {
      if (plan.buffer(view).storage != storage) return;
      const auto buffer = static_cast<std::size_t>(view.buffer);
      const auto known = std::ranges::find(lifetimes, buffer, &Lifetime::buffer);
      (known == lifetimes.end() ? lifetimes.emplace_back(Lifetime{buffer, time}) : *known).last = time;
    };
    std::ranges::for_each(instruction.operands, note);
    note(instruction.result);
  }
  return lifetimes;
}

}  // namespace

RowLayout::RowLayout(const RowPlan& plan, Slots& slots, const RowWork& work, const Grid& chosen)
    : rows(work.rows()),
      steps(work.steps()),
      grid(chosen),
      step_threads(grid.shares_groups ? 1 : work.step_threads(grid)),
      rows_at_once(work.rows_at_once(grid)),
      offsets(plan.buffers.size()),
      is_per_member(plan.buffers.size()) {
  for (const RowBuffer& buffer : plan.buffers) sizes.push_back(slots.size(buffer.size)());
  for (std::size_t i = 0; i < plan.instructions.size(); ++i) {
    const RowView& result = plan.instructions[i].result;
    column_threads.push_back(work.column_threads(i, grid));
    if (grid.team > 1 && column_threads[i] == 0 && plan.buffer(result).storage == Storage::accumulator)
      is_per_member[static_cast<std::size_t>(result.buffer)] = true;
  }
  if (plan.has_phase(RowPhase::checkpoint)) interval = checkpoint_interval;

  const std::vector<Lifetime> chunk_buffers =
      lifetimes_of(plan, Storage::chunk, 0, plan.instructions.size(), grid.team > 1);
  const std::int64_t all_rows = std::max<std::int64_t>(1, checked_count(Sizes{rows_at_once, steps}));
  chunk_rows = all_rows;
  if (const std::int64_t row_size = floats_per_row(chunk_buffers, sizes); row_size > 0 || plan.loop != nullptr) {
    // Chunks of equal size near the wanted one, each of whole steps, or whole intervals of them.
    const std::int64_t floats = std::max<std::int64_t>(1, row_size);
    const std::int64_t useful = std::clamp(2 * caches().l1 / floats, ample_chunk_rows, max_chunk_rows);
    const std::int64_t wanted =
        std::max(work.min_chunk_rows(grid), grid.team * std::min(chunk_budget_floats() / floats, useful));
    const std::int64_t chunks = std::max<std::int64_t>(1, (all_rows + wanted / 2) / wanted);
    const std::int64_t step_rows = plan.loop != nullptr ? std::max<std::int64_t>(1, rows_at_once) * interval : 1;
    chunk_rows = ((all_rows + chunks - 1) / chunks + step_rows - 1) / step_rows * step_rows;
  }

  std::int64_t top = 0;
  for (std::size_t begin = 0, end = 0; begin < plan.instructions.size(); begin = end) {
    const RowInstruction& first = plan.instructions[begin];
    while (end < plan.instructions.size() && plan.instructions[end].stage == first.stage) ++end;
    Stage& stage = stages.emplace_back(Stage{begin, end, first.phase});
    const std::vector<Lifetime> tile_buffers =
        lifetimes_of(plan, Storage::tile, begin, end, is_stepwise(first.phase) && step_threads > 1);
    if (is_product(first)) {
      stage.tile_rows = chunk_rows;
    } else {
      std::int64_t widest = 1;
      for (std::size_t i = begin; i < end; ++i) {
        const RowView& view = plan.instructions[i].result;
        widest = std::max(widest, slots.size(view.count())());
      }
      const std::int64_t fitting = tile_budget_floats() / (floats_per_row(tile_buffers, sizes) + widest);
      const std::int64_t rounded = fitting > tile_rows_multiple ? fitting - fitting % tile_rows_multiple : fitting;
      stage.tile_rows = std::clamp<std::int64_t>(rounded, 1, chunk_rows);
    }
    if (first.phase != RowPhase::before && first.phase != RowPhase::after) {
      stage.tile_rows = first.phase == RowPhase::setup ? 1 : std::max<std::int64_t>(1, rows_at_once);
    }
    top = std::max(top, assign_offsets(tile_buffers, sizes, stage.tile_rows, 0, offsets));
  }

  const auto append = [&](Storage storage, std::int64_t count, bool per_member = false) {
    for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
      if (plan.buffers[i].storage == storage && is_per_member[i] == per_member)
        offsets[i] = std::exchange(top, top + with_cache_padding(sizes[i] * count));
    }
  };
  const auto needs_scratch = [](const RowInstruction& i) {
    return i.op == RowOp::accumulate_outer || i.weights.is_int8;
  };
  const std::int64_t outer_scratch = std::ranges::any_of(plan.instructions, needs_scratch) ? outer_scratch_size : 0;
  append(Storage::history, rows_at_once * interval);
  append(Storage::accumulator, 1, true);
  outer_scratch_offset = std::exchange(top, top + outer_scratch);
  memory_of_member = top;
  team_scratch_offset = std::exchange(top, top + (grid.team > 1 ? grid.team * outer_scratch : 0));
  top = assign_offsets(chunk_buffers, sizes, chunk_rows, top, offsets);
  append(Storage::state, rows_at_once);
  append(Storage::converted, 1);
  memory_of_first = top;
  append(Storage::accumulator, 1);
  memory = top;
}

}  // namespace gyre::cpu
