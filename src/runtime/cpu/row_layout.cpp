// Cache blocking for a row program, at three levels:
//
//   part     the rows of the batch that one thread takes
//   chunk    the rows of a part over several steps; the buffers that pass between stages should fit in L2
//   tile     the rows of a chunk that go through one stage together; its buffers should fit in L1
//
// Buffers whose lifetimes do not overlap share memory. A thread's scratch memory holds, in this order: tile buffers,
// chunk buffers, history, states, converted tensors, the packing area of outer products, and accumulators.
#include "runtime/cpu/row_layout.hpp"

#include <algorithm>
#include <utility>

#include "runtime/cpu/caches.hpp"
#include "runtime/cpu/calls.hpp"
#include "runtime/cpu/parallel.hpp"

namespace gyre::cpu {
namespace {

/// These leave some of each cache for other data, such as the weights.
std::int64_t tile_budget_floats() { return caches().l1 * 3 / 4; }
std::int64_t chunk_budget_floats() { return caches().l2 * 3 / 4; }

constexpr std::int64_t max_chunk_rows = 1024;
/// Enough rows for an efficient GEMM.
constexpr std::int64_t min_chunk_rows_with_products = 48;
/// Weights that don't stay in L2 are read from memory once for each chunk, so then chunks must be long.
constexpr std::int64_t min_chunk_rows_with_large_weights = 256;
/// So that a tile of one-element rows is whole vectors.
constexpr std::int64_t tile_rows_multiple = 16;

/// With fewer, a thread spends its time reading large weights, and not multiplying by them.
constexpr std::int64_t min_rows_per_thread = 4;
/// A rough speed of instructions other than products.
constexpr double elements_per_cycle = 4;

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
/// stages. The stepwise stages alternate, and so count as one; so does each phase, if threads go through it together.
std::vector<Lifetime> lifetimes_of(const RowPlan& plan, Storage storage, std::size_t begin, std::size_t end,
                                   bool has_crew = false) {
  std::size_t time = 0;
  std::vector<Lifetime> lifetimes;
  for (std::size_t i = begin; i < end; ++i) {
    const RowInstruction& instruction = plan.instructions[i];
    const RowInstruction& previous = plan.instructions[i == begin ? i : i - 1];
    const bool in_one_region = instruction.region >= 0 && instruction.region == previous.region;
    const bool in_one_stage = instruction.stage == previous.stage ||
                              (has_crew && instruction.phase == previous.phase) ||
                              (is_stepwise(instruction.phase) && is_stepwise(previous.phase));
    if (!(storage == Storage::tile ? in_one_region : in_one_stage)) ++time;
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

struct Cost {
  double cycles_per_row = 0;
  /// Floats in all matrices, and in those that each step reads.
  std::int64_t weights = 0;
  std::int64_t step_weights = 0;
};

Cost cost_of(const RowPlan& plan, Slots& slots) {
  Cost cost;
  for (const RowInstruction& instruction : plan.instructions) {
    const auto times = static_cast<double>(is_stepwise(instruction.phase) ? plan.groups : 1);
    if (!is_product(instruction)) {
      cost.cycles_per_row +=
          times * static_cast<double>(slots.size(extent_of(instruction).count())()) / elements_per_cycle;
      continue;
    }
    const RowView& operand = instruction.operands[0];
    const std::int64_t columns = slots.size(instruction.result.width)();
    cost.cycles_per_row += times * product_cycles(1, slots.size(operand.count())(), columns);
    std::int64_t weights = slots.size(operand.width)() * columns;
    if (!operand.outer.empty()) weights *= operand.outer[0].size.value();
    cost.weights += weights;
    if (plan.loop == nullptr || instruction.phase == RowPhase::inside) cost.step_weights += weights;
  }
  return cost;
}

std::int64_t min_chunk_rows(const RowPlan& plan, const Cost& cost) {
  // Each group of a matrix state passes over the chunk, which therefore had better stay in L2 itself.
  if (cost.weights > caches().l2)
    return plan.prefers_single_rows ? 2 * min_chunk_rows_with_products : min_chunk_rows_with_large_weights;
  return cost.weights > 0 ? min_chunk_rows_with_products : 1;
}

/// Threads take their own rows. With too few of those they take the groups of a row, or else work as a team on the
/// columns of each product.
void choose_threads(RowLayout& layout, const RowPlan& plan, const Cost& cost, int threads) {
  const double cycles = cost.cycles_per_row * static_cast<double>(layout.rows) * static_cast<double>(layout.steps);
  // With few rows each, threads would spend their time reading the same weights; it is better to share those out.
  const bool reads_too_much = layout.rows < min_rows_per_thread * threads && cost.step_weights > 2 * caches().l2;
  const bool leaves_threads_idle = 2 * layout.rows <= threads;
  if (leaves_threads_idle && plan.groups > 1 && layout.rows > 0) {
    layout.parts = static_cast<int>(layout.rows);
    // A crew meets three times in each chunk.
    const std::int64_t useful = useful_threads(cycles / 8, threads) / layout.rows;
    layout.crew = static_cast<int>(std::clamp<std::int64_t>(useful, 1, plan.groups));
  } else if (reads_too_much || (leaves_threads_idle && cost.step_weights > caches().l2 / 2)) {
    layout.team = threads;
  } else {
    layout.parts = static_cast<int>(std::clamp<std::int64_t>(layout.rows, 1, useful_threads(cycles, threads)));
  }
  layout.rows_at_once = (layout.rows + layout.parts - 1) / layout.parts;
  if (plan.prefers_single_rows) layout.rows_at_once = std::min<std::int64_t>(layout.rows_at_once, 1);
}

}  // namespace

RowLayout::RowLayout(const RowPlan& plan, Slots& slots, int threads)
    : rows(slots.size(plan.rows)()), offsets(plan.buffers.size()) {
  if (plan.loop != nullptr) steps = slots.size(plan.loop->attributes.dims[0])();
  for (const RowBuffer& buffer : plan.buffers) sizes.push_back(slots.size(buffer.size)());
  const Cost cost = cost_of(plan, slots);
  choose_threads(*this, plan, cost, threads);
  if (plan.has_phase(RowPhase::checkpoint)) interval = checkpoint_interval;

  const std::vector<Lifetime> chunk_buffers = lifetimes_of(plan, Storage::chunk, 0, plan.instructions.size(), crew > 1);
  const std::int64_t all_rows = std::max<std::int64_t>(1, checked_count(Sizes{rows_at_once, steps}));
  chunk_rows = all_rows;
  if (const std::int64_t row_size = floats_per_row(chunk_buffers, sizes); row_size > 0 || plan.loop != nullptr) {
    // Chunks of equal size near the wanted one, each of whole steps, or whole intervals of them.
    const std::int64_t wanted =
        crew * std::clamp<std::int64_t>(chunk_budget_floats() / std::max<std::int64_t>(1, row_size),
                                        min_chunk_rows(plan, cost), max_chunk_rows);
    const std::int64_t chunks = std::max<std::int64_t>(1, (all_rows + wanted / 2) / wanted);
    const std::int64_t step_rows = plan.loop != nullptr ? std::max<std::int64_t>(1, rows_at_once) * interval : 1;
    chunk_rows = ((all_rows + chunks - 1) / chunks + step_rows - 1) / step_rows * step_rows;
  }

  std::int64_t top = 0;
  for (std::size_t begin = 0, end = 0; begin < plan.instructions.size(); begin = end) {
    const RowInstruction& first = plan.instructions[begin];
    while (end < plan.instructions.size() && plan.instructions[end].stage == first.stage) ++end;
    Stage& stage = stages.emplace_back(Stage{begin, end, first.phase});
    const std::vector<Lifetime> tile_buffers = lifetimes_of(plan, Storage::tile, begin, end);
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
  top = assign_offsets(chunk_buffers, sizes, chunk_rows, top, offsets);

  const auto append = [&](Storage storage, std::int64_t count) {
    for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
      if (plan.buffers[i].storage == storage)
        offsets[i] = std::exchange(top, top + with_cache_padding(sizes[i] * count));
    }
  };
  append(Storage::history, rows_at_once * interval);
  append(Storage::state, rows_at_once);
  append(Storage::converted, 1);
  outer_scratch_offset = top;
  if (std::ranges::count(plan.instructions, RowOp::accumulate_outer, &RowInstruction::op) > 0)
    top += team * outer_scratch_size;
  memory_of_first = top;
  append(Storage::accumulator, 1);
  memory = top;
}

}  // namespace gyre::cpu
