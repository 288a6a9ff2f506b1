// Runs a row program on one thread. A loop goes as follows, with no barrier between the threads that have different
// rows:
//
//   start: load the initial states
//   for each chunk of steps:
//     before: hoisted work, tile by tile
//     for each group, and each interval between checkpoints:
//       checkpoint: store the large states, or in a gradient load them
//       recompute: in a gradient, the forward steps of the interval
//       inside: the recurrence, step by step, for the rows that are still active
//     after: sunk work, tile by tile
//   finish: store the final states
//
// Chunking gives the hoisted and sunk products many rows at once, yet keeps their results in L2 until they are used.
#include "runtime/cpu/row_worker.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/cpu/parallel.hpp"

namespace gyre::cpu {

namespace {

/// Prefetches into L2 what a store will write at the end of this chunk, or what a load or a store in place needs in the
/// next.
template <bool Loads>
void prefetch(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const TensorSide& side = call.tensor;
  const bool is_for_next = Loads || side.chunk == reinterpret_cast<std::byte*>(call.out.data);
  const std::int64_t step = side.map->steps[cursor] + (is_for_next ? side.map->chunk_step : 0);
  const float* first = reinterpret_cast<const float*>(side.data) + side.offset(step, side.map->rows[cursor]);
  for (std::int64_t i = 0; i < rows * side.row_stride; i += cache_line_floats)
    __builtin_prefetch(first + i, Loads ? 0 : 1, 2);
}

}  // namespace

RowWorker::RowWorker(const RowPlan& plan, const RowLayout& layout, Context& context, int number)
    : plan_(plan), layout_(layout), context_(context), number_(number), calls_(plan, layout, context, number) {
  for (const RowAccumulator& accumulator : plan.accumulators)
    accumulators_.emplace_back(&context.slots[accumulator.result], accumulator.buffer);
  if (plan.loop == nullptr) return;
  map_steps_.resize(static_cast<std::size_t>(layout.chunk_rows));
  map_rows_.resize(map_steps_.size());
  steps_.reserve(map_steps_.size());
  checkpoint_steps_.resize(static_cast<std::size_t>(layout.rows_at_once));
  step_calls_.resize(static_cast<std::size_t>(plan.groups));
  for (std::vector<StepCall>& calls : step_calls_) calls.reserve(plan.instructions.size());
}

void RowWorker::prepare(const RowWorker& first_of_crew) {
  float* memory =
      context_.scratch_for(number_, std::max<std::int64_t>(1, number_ == 0 ? layout_.memory_of_first : layout_.memory));
  const bool has_moved = std::exchange(memory_, memory) != memory;
  if (std::exchange(crew_memory_, first_of_crew.memory_) != first_of_crew.memory_ || has_moved)
    calls_.bind({memory_, crew_memory_, &map_, &checkpoint_map_});
}

void RowWorker::start(std::span<const float* const> weights) {
  calls_.find_tensors(weights);
  for (const auto& [result, buffer] : accumulators_) {
    const auto index = static_cast<std::size_t>(buffer);
    std::fill_n(number_ == 0 ? elements<float>(result->tensor) : memory_ + layout_.offsets[index], layout_.sizes[index],
                0.0F);
  }
  map_ = {};
  run_phase(RowPhase::setup, 0, 1);
}

void RowWorker::run_phase(RowPhase phase, std::int64_t begin, std::int64_t end) {
  for (const RowCalls::Stage& stage : calls_.stages()) {
    if (stage.phase != phase) continue;
    for (std::int64_t cursor = begin; cursor < end; cursor += stage.tile_rows)
      calls_.run(stage, cursor, std::min(stage.tile_rows, end - cursor));
  }
}

/// For its part of the chunk's rows.
void RowWorker::run_share(RowPhase phase) {
  const int member = number_ % layout_.crew;
  run_phase(phase, chunk_rows_ * member / layout_.crew, chunk_rows_ * (member + 1) / layout_.crew);
}

void RowWorker::run_block(std::span<const float* const> weights) {
  start(weights);
  const std::int64_t end = layout_.parts == 1 ? layout_.rows : part_begin(layout_.rows, number_ + 1, layout_.parts);
  for (std::int64_t first = number_ == 0 ? 0 : part_begin(layout_.rows, number_, layout_.parts); first < end;
       first += layout_.chunk_rows) {
    calls_.point_at_rows(first);
    map_.first_row = first;
    run_phase(RowPhase::before, 0, std::min(layout_.chunk_rows, end - first));
  }
}

/// Software prefetching. The loads and stores around the steps are bound by memory, which is idle during the steps. So
/// prefetches for them are spread evenly among the calls of a step, where a step moves enough data to be worth a call,
/// but not so much that the prefetches would stall it.
void RowWorker::plan_prefetches() {
  constexpr std::int64_t min_floats = 64;
  constexpr std::int64_t max_floats = 2048;
  const auto is_worth_prefetching = [&](const Call& call) {
    const TensorSide& side = call.tensor;
    const std::int64_t floats = std::ssize(rows_) * side.row_stride;
    const bool are_adjacent =
        !side.is_row_major && (map_.end_row != 0 || (side.is_private && batch_->has_contiguous_parts()));
    return side.map == &map_ && (are_adjacent || rows_.size() == 1) && side.step_stride > 0 && !side.is_boolean &&
           floats >= min_floats && floats <= max_floats && layout_.crew == 1;
  };
  const auto all = static_cast<std::size_t>(std::ranges::count_if(calls_.calls(), is_worth_prefetching));
  auto transfer = calls_.calls().begin();
  for (const RowCalls::Stage& stage : calls_.stages()) {
    if (stage.phase != RowPhase::inside) continue;
    std::vector<StepCall>& step = step_calls_[stage.group];
    const std::size_t prefetches = all * (stage.group + 1) / plan_.groups - all * stage.group / plan_.groups;
    step.clear();
    std::size_t next = 0;
    const auto add_calls = [&](std::size_t end) {
      for (; next < end; ++next) step.push_back({stage.calls[next].kernel, &stage.calls[next]});
    };
    for (std::size_t inserted = 0; inserted < prefetches; ++inserted, ++transfer) {
      add_calls(stage.calls.size() * inserted / prefetches);
      transfer = std::find_if(transfer, calls_.calls().end(), is_worth_prefetching);
      step.push_back(
          {calls_.instruction_of(*transfer).op == RowOp::load ? prefetch<true> : prefetch<false>, &*transfer});
    }
    add_calls(stage.calls.size());
  }
}

void RowWorker::run_loop(std::span<const float* const> weights, const BatchRows& batch) {
  start_loop(weights, batch);
  const std::span<const std::int64_t> all = batch.rows_of(number_);
  for (std::size_t done = 0;;) {
    while (start_chunk()) {
      run_steps();
      finish_chunk();
    }
    finish_rows();
    done += rows_.size();
    if (done == all.size()) return;
    start_rows(all.subspan(done));
  }
}

void RowWorker::start_loop(std::span<const float* const> weights, const BatchRows& batch) {
  batch_ = &batch;
  calls_.point_at_rows(0);
  start(weights);
  start_rows(batch.rows_of(number_ / layout_.crew));
  plan_prefetches();
}

/// With as many of `rows` as it takes at once.
void RowWorker::start_rows(std::span<const std::int64_t> rows) {
  rows_ = rows.first(std::min(rows.size(), static_cast<std::size_t>(layout_.rows_at_once)));
  map_ = {map_steps_.data(), map_rows_.data(), 0, batch_->lengths(), batch_->private_rows(), layout_.steps};
  if (batch_->has_contiguous_parts() && !batch_->is_ragged() && !rows_.empty()) map_.end_row = rows_.back() + 1;
  checkpoint_map_ = {checkpoint_steps_.data(), rows_.data()};
  active_ = loop_of(*plan_.loop).reverse ? 0 : rows_.size();
  taken_ = 0;
  for_each_row(RowPhase::start);
}

void RowWorker::for_each_row(RowPhase phase) {
  if (!leads_crew()) return;
  std::ranges::copy(rows_, map_rows_.begin());
  std::fill_n(map_steps_.begin(), rows_.size(), 0);
  run_phase(phase, 0, std::ssize(rows_));
}

/// A chunk holds the rows that take part, step after step, and nothing of those that are finished. It ends at a
/// checkpoint, if there are any.
bool RowWorker::start_chunk() {
  const bool reverse = loop_of(*plan_.loop).reverse;
  const std::int64_t* lengths = batch_->lengths();
  const std::int64_t steps = rows_.empty() ? 0 : lengths[rows_[0]];
  const std::int64_t interval = layout_.interval;
  steps_.clear();
  std::size_t used = 0;
  for (; taken_ < steps; ++taken_) {
    const std::int64_t step = reverse ? steps - 1 - taken_ : taken_;
    while (active_ < rows_.size() && lengths[rows_[active_]] > step) ++active_;
    while (lengths[rows_[active_ - 1]] <= step) --active_;
    if (interval == 1
            ? used + active_ > map_rows_.size()
            : (step + (reverse ? 1 : 0)) % interval == 0 && used + interval * rows_.size() > map_rows_.size()) {
      break;
    }
    steps_.push_back({static_cast<std::int64_t>(used), static_cast<std::int64_t>(active_)});
    used += active_;
  }
  if (steps_.empty()) return false;
  chunk_rows_ = static_cast<std::int64_t>(used);
  const std::int64_t count = std::ssize(steps_);
  const std::int64_t lowest = reverse ? steps - taken_ : taken_ - count;
  for (std::int64_t i = 0; i < count; ++i) {
    Step& step = steps_[i];
    if (reverse) step.cursor = chunk_rows_ - step.cursor - step.rows;
    for (std::int64_t row = 0; row < step.rows; ++row) {
      map_steps_[step.cursor + row] = lowest + (reverse ? count - 1 - i : i);
      map_rows_[step.cursor + row] = rows_[row];
    }
  }
  map_.chunk_step = reverse ? -count : count;
  const bool is_full = chunk_rows_ == count * std::ssize(rows_);
  calls_.point_at_chunk({lowest, lowest + count - 1, rows_.first(is_full ? rows_.size() : 0), map_.end_row != 0,
                         batch_->has_contiguous_parts()});
  run_share(RowPhase::before);
  return true;
}

void RowWorker::run_interval(const RowCalls::Stage& stage, std::span<const Step> steps) {
  if (stage.phase == RowPhase::checkpoint) {
    std::ranges::fill(checkpoint_steps_, map_steps_[steps[0].cursor] / layout_.interval);
    calls_.point_at_history(stage.group, std::min(steps.front().cursor, steps.back().cursor));
    calls_.run(stage, 0, std::max(steps.front().rows, steps.back().rows));
  } else if (stage.phase == RowPhase::recompute) {
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) calls_.run(stage, step->cursor, step->rows);
  } else if (calls_.is_timed()) {
    for (const Step& step : steps) calls_.run(stage, step.cursor, step.rows);
  } else {
    const std::span<const StepCall> calls = step_calls_[stage.group];
    for (const Step& step : steps) {
      for (const auto& [kernel, call] : calls) kernel(*call, step.cursor, step.rows);
    }
  }
}

void RowWorker::run_steps() {
  const std::span<const RowCalls::Stage> all = calls_.stages();
  auto first = std::ranges::find_if(all, [](const RowCalls::Stage& stage) { return is_stepwise(stage.phase); });
  while (first != all.end()) {
    const auto end =
        std::find_if(first, all.end(), [&](const RowCalls::Stage& stage) { return stage.group != first->group; });
    for (std::span<const Step> left = steps_; !left.empty();) {
      const std::int64_t position = map_steps_[left[0].cursor] % layout_.interval;
      const auto to_checkpoint =
          static_cast<std::size_t>(map_.chunk_step < 0 ? position + 1 : layout_.interval - position);
      const std::size_t count = layout_.interval == 1 ? left.size() : std::min(left.size(), to_checkpoint);
      for (auto stage = first; stage != end; ++stage) run_interval(*stage, left.first(count));
      left = left.subspan(count);
    }
    first = end;
  }
}

void RowWorker::finish_rows() {
  for_each_row(RowPhase::finish);
  if (leads_crew()) clear_finished_rows();
}

/// Outputs are zero past a row's length. Private tensors are skipped, since nothing reads their padding.
void RowWorker::clear_finished_rows() {
  const std::int64_t* lengths = batch_->lengths();
  if (rows_.empty() || lengths[rows_.back()] == layout_.steps) return;
  for (const Call& call : calls_.calls()) {
    const RowInstruction& instruction = calls_.instruction_of(call);
    if (instruction.op != RowOp::store || instruction.phase != RowPhase::after || instruction.transfer.is_private)
      continue;
    // With lengths, the rows are the first axis of a step's output, so each is contiguous.
    const TensorSide& side = call.tensor;
    const std::int64_t element = side.is_boolean ? 1 : 4;
    for (const std::int64_t row : rows_) {
      for (std::int64_t step = lengths[row]; step < layout_.steps; ++step) {
        std::memset(side.data + (step * side.step_stride + row * side.row_stride) * element, 0,
                    static_cast<std::size_t>(side.row_stride * element));
      }
    }
  }
}

}  // namespace gyre::cpu
