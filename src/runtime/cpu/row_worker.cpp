// The interpreter of row programs. `bind` resolves each instruction to a `Call`, and a loop then runs as follows, with
// no barrier between threads:
//
//   start: load the initial states
//   for each chunk of steps:
//     before: hoisted work, tile by tile
//     for each step of the chunk:
//       inside: the recurrence, for the rows that are still active
//     after: sunk work, tile by tile
//   finish: store the final states
//
// Chunking gives the hoisted and sunk products many rows at once, yet keeps their results in L2 until they are used.
#include "runtime/cpu/row_worker.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/cpu/calls.hpp"
#include "runtime/cpu/parallel.hpp"

namespace gyre::cpu {

namespace {

/// Prefetches into L2 what a store will write at the end of this chunk, or a load will read in the next.
template <bool Loads>
void prefetch(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const TensorSide& side = call.tensor;
  const std::int64_t step = side.map->steps[cursor] + (Loads ? side.map->chunk_step : 0);
  const float* first = reinterpret_cast<const float*>(side.data) + side.offset(step, side.map->rows[cursor]);
  for (std::int64_t i = 0; i < rows * side.row_stride; i += cache_line_floats)
    __builtin_prefetch(first + i, Loads ? 0 : 1, 2);
}

}  // namespace

RowWorker::RowWorker(const RowPlan& plan, const RowLayout& layout, Context& context, int part)
    : plan_(plan), layout_(layout), context_(context), part_(part) {
  for (const RowAccumulator& accumulator : plan.accumulators)
    accumulators_.emplace_back(&context.slots[accumulator.result], accumulator.buffer);
  if (plan.loop != nullptr) {
    map_steps_.resize(static_cast<std::size_t>(layout.chunk_rows));
    map_rows_.resize(map_steps_.size());
    active_.resize(map_steps_.size());
  }
  // The threads do alike, so the first stands for all.
  if (!context.profiles || part != 0) return;
  for (const RowInstruction& instruction : plan.instructions) {
    const std::string phase = plan.loop != nullptr ? message(to_string(instruction.phase), ": ") : "";
    profile_.push_back(context.profile_entry(plan.layer, message(plan.name, ": ", phase, describe(instruction))));
  }
}

void RowWorker::prepare() {
  float* memory =
      context_.scratch_for(part_, std::max<std::int64_t>(1, part_ == 0 ? layout_.memory_of_first : layout_.memory));
  if (std::exchange(memory_, memory) != memory) bind();
}

void RowWorker::bind() {
  calls_.resize(plan_.instructions.size());
  step_with_prefetches_.reserve(calls_.size());
  patches_.clear();
  transfers_.clear();
  for (const RowLayout::Stage& stage : layout_.stages) {
    for (std::size_t i = stage.begin; i < stage.end; ++i) bind(plan_.instructions[i], calls_[i], stage.tile_rows);
  }
}

void RowWorker::bind(const RowInstruction& instruction, Call& call, std::int64_t max_rows) {
  Slots& slots = context_.slots;
  const auto bound = [&](const RowView& view, Lines& lines) {
    const auto index = static_cast<std::size_t>(view.buffer);
    const RowBuffer& buffer = plan_.buffers[index];
    const bool moves = buffer.storage == Storage::chunk || buffer.storage == Storage::tensor_rows;
    const bool has_rows = moves || buffer.storage == Storage::tile || buffer.storage == Storage::state;
    const std::int64_t row_stride = has_rows ? layout_.sizes[index] : 0;
    const std::int64_t offset = slots.size(view.offset)();
    const Slot* slot = buffer.tensor.defined() ? &slots[buffer.tensor] : nullptr;
    for (const auto& [result, accumulator] : accumulators_)
      slot = part_ == 0 && accumulator == view.buffer ? result : slot;
    if (slot != nullptr) patches_.push_back({&lines, slot, offset, row_stride});
    float* data = slot != nullptr ? nullptr : memory_ + layout_.offsets[index] + offset;
    return BoundView{{data, moves ? row_stride : 0, row_stride, slots.size(view.line_stride)()},
                     slots.size(view.height)(),
                     slots.size(view.width)()};
  };
  const std::size_t count = instruction.operands.size();
  std::array<BoundView, 3> operands;
  for (std::size_t i = 0; i < count; ++i) operands[i] = bound(instruction.operands[i], call.in[i]);
  // An accumulation may read its result as one more operand.
  if (instruction.op == RowOp::accumulate) bound(instruction.result, call.in[count]);
  const BoundView result = bound(instruction.result, call.out);
  call = make_call(instruction, result, std::span(operands).first(count),
                   {context_.row_kernels, context_.product_kernels, max_rows, layout_.team});
  call.scratch = memory_ + layout_.outer_scratch_offset;

  const Transfer& transfer = instruction.transfer;
  if (!transfer.tensor.defined()) return;
  call.tensor = {.is_boolean = transfer.tensor.dtype() == boolean,
                 .step_stride = slots.size(transfer.step_stride)(),
                 .row_stride = slots.size(transfer.row_stride)(),
                 .line_stride = slots.size(transfer.line_stride)(),
                 .column_stride = slots.size(transfer.column_stride)(),
                 .stored_in_reverse = transfer.stored_in_reverse,
                 .is_private = transfer.is_private,
                 .map = &map_};
  transfers_.push_back(
      {&call.tensor, &slots[transfer.tensor], transfer.initial.defined() ? &slots[transfer.initial] : nullptr});
}

void RowWorker::start(std::span<const float* const> weights) {
  for (std::size_t i = 0; i < calls_.size(); ++i) calls_[i].weights = weights[i];
  for (const TransferPatch& patch : transfers_) {
    patch.side->data = TensorStorage::data(patch.tensor->tensor);
    if (patch.initial != nullptr) patch.side->initial = TensorStorage::data(patch.initial->tensor);
  }
  for (const auto& [result, buffer] : accumulators_) {
    const auto index = static_cast<std::size_t>(buffer);
    std::fill_n(part_ == 0 ? elements<float>(result->tensor) : memory_ + layout_.offsets[index], layout_.sizes[index],
                0.0F);
  }
  map_ = {};
  run_phase(RowPhase::setup, 1);
}

void RowWorker::point_at_rows(std::int64_t first_row) {
  for (const Patch& patch : patches_)
    patch.lines->data = elements<float>(patch.slot->tensor) + patch.offset + first_row * patch.row_stride;
  map_.first_row = first_row;
}

void RowWorker::run_stage(const RowLayout::Stage& stage, std::int64_t cursor, std::int64_t rows) {
  if (profile_.empty()) {
    const Call* const end = calls_.data() + stage.end;
    for (const Call* call = calls_.data() + stage.begin; call != end; ++call) call->kernel(*call, cursor, rows);
    return;
  }
  for (std::size_t i = stage.begin; i < stage.end; ++i) {
    const Stopwatch stopwatch(profile_[i]);
    calls_[i].kernel(calls_[i], cursor, rows);
  }
}

void RowWorker::run_phase(RowPhase phase, std::int64_t rows) {
  for (const RowLayout::Stage& stage : layout_.stages) {
    if (stage.phase != phase) continue;
    for (std::int64_t cursor = 0; cursor < rows; cursor += stage.tile_rows)
      run_stage(stage, cursor, std::min(stage.tile_rows, rows - cursor));
  }
}

void RowWorker::run_block(std::span<const float* const> weights) {
  start(weights);
  const std::int64_t end = layout_.parts == 1 ? layout_.rows : part_begin(layout_.rows, part_ + 1, layout_.parts);
  for (std::int64_t first = part_ == 0 ? 0 : part_begin(layout_.rows, part_, layout_.parts); first < end;
       first += layout_.chunk_rows) {
    point_at_rows(first);
    run_phase(RowPhase::before, std::min(layout_.chunk_rows, end - first));
  }
}

/// Software prefetching. The loads and stores around the steps are bound by memory, which is idle during the steps. So
/// prefetches for them are spread evenly among the calls of a step, where a step moves enough data to be worth a call,
/// but not so much that the prefetches would stall it.
void RowWorker::plan_prefetches(std::span<const std::int64_t> rows, bool has_contiguous_parts) {
  constexpr std::int64_t min_floats = 64;
  constexpr std::int64_t max_floats = 2048;
  step_with_prefetches_.clear();
  const auto stage = std::ranges::find(layout_.stages, RowPhase::inside, &RowLayout::Stage::phase);
  if (stage == layout_.stages.end() || !profile_.empty()) return;
  const auto is_worth_prefetching = [&](std::size_t i) {
    const TensorSide& side = calls_[i].tensor;
    const std::int64_t floats = std::ssize(rows) * side.row_stride;
    const bool is_contiguous = map_.end_row != 0 || (side.is_private && has_contiguous_parts);
    return is_contiguous && side.step_stride > 0 && !side.is_boolean && floats >= min_floats && floats <= max_floats;
  };
  std::size_t prefetches = 0;
  for (std::size_t i = 0; i < calls_.size(); ++i) prefetches += is_worth_prefetching(i) ? 1 : 0;
  std::size_t inserted = 0;
  std::size_t next = stage->begin;
  for (std::size_t i = 0; i < calls_.size(); ++i) {
    if (!is_worth_prefetching(i)) continue;
    for (; (next - stage->begin) * prefetches < inserted * (stage->end - stage->begin); ++next)
      step_with_prefetches_.push_back(calls_[next]);
    step_with_prefetches_.push_back(
        {.kernel = plan_.instructions[i].op == RowOp::load ? prefetch<true> : prefetch<false>,
         .tensor = calls_[i].tensor});
    ++inserted;
  }
  for (; inserted > 0 && next < stage->end; ++next) step_with_prefetches_.push_back(calls_[next]);
}

void RowWorker::run_steps(std::span<const std::int64_t> active) {
  const auto stage = std::ranges::find(layout_.stages, RowPhase::inside, &RowLayout::Stage::phase);
  if (stage == layout_.stages.end()) return;
  std::int64_t cursor = 0;
  for (const std::int64_t rows : active) {
    if (step_with_prefetches_.empty()) run_stage(*stage, cursor, rows);
    for (const Call& call : step_with_prefetches_) call.kernel(call, cursor, rows);
    cursor += rows;
  }
}

void RowWorker::run_loop(std::span<const float* const> weights, const BatchRows& batch) {
  const std::span<const std::int64_t> rows = batch.rows_of(part_);
  const std::int64_t* lengths = batch.lengths();
  const bool has_contiguous_parts = batch.has_contiguous_parts();
  start(weights);
  point_at_rows(0);
  map_ = {map_steps_.data(), map_rows_.data(), 0, lengths, batch.private_rows()};
  if (has_contiguous_parts && !batch.is_ragged() && !rows.empty()) map_.end_row = rows.back() + 1;
  const auto for_each_row = [&](RowPhase phase) {
    std::ranges::copy(rows, map_rows_.begin());
    std::fill_n(map_steps_.begin(), rows.size(), 0);
    run_phase(phase, std::ssize(rows));
  };
  for_each_row(RowPhase::start);
  plan_prefetches(rows, has_contiguous_parts);

  const bool reverse = loop_of(*plan_.loop).reverse;
  const std::int64_t steps = rows.empty() ? 0 : lengths[rows[0]];
  std::size_t active = reverse ? 0 : rows.size();
  for (std::int64_t taken = 0; taken < steps;) {
    // A chunk holds the rows that take part, step after step, and nothing of those that are finished.
    std::size_t chunk_steps = 0;
    std::size_t used = 0;
    for (; taken < steps; ++taken) {
      const std::int64_t step = reverse ? steps - 1 - taken : taken;
      while (active < rows.size() && lengths[rows[active]] > step) ++active;
      while (lengths[rows[active - 1]] <= step) --active;
      if (used + active > map_rows_.size()) break;
      for (std::size_t i = 0; i < active; ++i, ++used) {
        map_steps_[used] = step;
        map_rows_[used] = rows[i];
      }
      active_[chunk_steps++] = static_cast<std::int64_t>(active);
    }
    map_.chunk_step = (reverse ? -1 : 1) * static_cast<std::int64_t>(chunk_steps);
    run_phase(RowPhase::before, static_cast<std::int64_t>(used));
    run_steps(std::span(active_).first(chunk_steps));
    run_phase(RowPhase::after, static_cast<std::int64_t>(used));
  }
  for_each_row(RowPhase::finish);
  clear_finished_rows(rows, lengths);
}

/// Outputs are zero past a row's length. Private tensors are skipped, since nothing reads their padding.
void RowWorker::clear_finished_rows(std::span<const std::int64_t> rows, const std::int64_t* lengths) {
  if (rows.empty() || lengths[rows.back()] == layout_.steps) return;
  for (std::size_t i = 0; i < calls_.size(); ++i) {
    const RowInstruction& instruction = plan_.instructions[i];
    if (instruction.op != RowOp::store || instruction.phase != RowPhase::after || instruction.transfer.is_private)
      continue;
    // With lengths, the rows are the first axis of a step's output, so each is contiguous.
    const TensorSide& side = calls_[i].tensor;
    const std::int64_t element = side.is_boolean ? 1 : 4;
    for (const std::int64_t row : rows) {
      for (std::int64_t step = lengths[row]; step < layout_.steps; ++step) {
        std::memset(side.data + (step * side.step_stride + row * side.row_stride) * element, 0,
                    static_cast<std::size_t>(side.row_stride * element));
      }
    }
  }
}

}  // namespace gyre::cpu
