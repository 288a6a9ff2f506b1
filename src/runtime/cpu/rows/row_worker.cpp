// Runs a row program for one part of the rows. A loop goes as follows, with no barrier between the parts:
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
#include "runtime/cpu/rows/row_worker.hpp"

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

RowWorker::RowWorker(const RowPlan& plan, const RowLayout& layout, Context& context, int part)
    : plan_(plan), layout_(layout), part_(part), team_(plan, layout, context, part) {
  if (plan.loop == nullptr) return;
  map_steps_.resize(static_cast<std::size_t>(layout.chunk_rows));
  map_rows_.resize(map_steps_.size());
  steps_.reserve(map_steps_.size());
  step_calls_.resize(static_cast<std::size_t>(plan.groups));
  for (std::vector<StepCall>& calls : step_calls_) calls.reserve(plan.instructions.size());
}

void RowWorker::start(std::span<const float* const> weights) {
  const int team = layout_.grid.team;
  in_parallel(team, [&](int member) {
    RowCalls& calls = team_.members()[static_cast<std::size_t>(member)];
    calls.find_tensors(weights);
    calls.point_at_rows(0);
    for (const RowAccumulator& sum : plan_.accumulators) {
      const auto buffer = static_cast<std::size_t>(sum.buffer);
      const std::int64_t size = layout_.sizes[buffer];
      if (layout_.is_per_member[buffer]) {
        std::fill_n(calls.accumulator(sum), size, 0.0F);
      } else {
        float* shared = team_.leader().accumulator(sum);
        std::fill(shared + part_begin(size, member, team), shared + part_begin(size, member + 1, team), 0.0F);
      }
    }
  });
  map_ = {};
  team_.run_phase(RowPhase::setup, 1);
}

void RowWorker::run_block(std::span<const float* const> weights) {
  start(weights);
  const std::int64_t end = part_begin(layout_.rows, part_ + 1, layout_.grid.parts);
  for (std::int64_t first = part_begin(layout_.rows, part_, layout_.grid.parts); first < end;
       first += layout_.chunk_rows) {
    if (first > 0) {
      for (RowCalls& calls : team_.members()) calls.point_at_rows(first);
    }
    map_.first_row = first;
    team_.run_phase(RowPhase::before, std::min(layout_.chunk_rows, end - first));
  }
}

/// Software prefetching. The loads and stores around the steps are bound by memory, which is idle during the steps. So
/// prefetches for them are spread evenly among the calls of a step, where a step moves enough data to be worth a call,
/// but not so much that the prefetches would stall it.
void RowWorker::plan_prefetches() {
  const RowCalls& calls = team_.leader();
  constexpr std::int64_t min_floats = 64;
  constexpr std::int64_t max_floats = 2048;
  const auto is_worth_prefetching = [&](const Call& call) {
    const TensorSide& side = call.tensor;
    const std::int64_t floats = std::ssize(rows_) * side.row_stride;
    const bool are_adjacent =
        !side.is_row_major && (map_.end_row != 0 || (side.is_private && batch_->has_contiguous_parts()));
    return side.map == &map_ && (are_adjacent || rows_.size() == 1) && side.step_stride > 0 && !side.is_boolean &&
           floats >= min_floats && floats <= max_floats;
  };
  const auto all = static_cast<std::size_t>(std::ranges::count_if(calls.calls(), is_worth_prefetching));
  auto transfer = calls.calls().begin();
  for (const RowCalls::Stage& stage : calls.stages()) {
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
      transfer = std::find_if(transfer, calls.calls().end(), is_worth_prefetching);
      step.push_back(
          {calls.instruction_of(*transfer).op == RowOp::load ? prefetch<true> : prefetch<false>, &*transfer});
    }
    add_calls(stage.calls.size());
  }
}

void RowWorker::run_loop(std::span<const float* const> weights, const BatchRows& batch) {
  batch_ = &batch;
  start(weights);
  std::span<const std::int64_t> left = batch.rows_of(part_);
  start_rows(left);
  if (layout_.grid.team == 1) plan_prefetches();
  for (;;) {
    while (start_chunk()) {
      team_.run_phase(RowPhase::before, chunk_rows_);
      in_parallel(layout_.grid.shares_groups ? layout_.grid.team : 1,
                  [&](int member) { run_steps(team_.members()[static_cast<std::size_t>(member)]); });
      team_.run_phase(RowPhase::after, chunk_rows_);
    }
    for_each_row(RowPhase::finish);
    clear_finished_rows();
    left = left.subspan(rows_.size());
    if (left.empty()) return;
    start_rows(left);
  }
}

/// With as many of `rows` as it takes at once.
void RowWorker::start_rows(std::span<const std::int64_t> rows) {
  rows_ = rows.first(std::min(rows.size(), static_cast<std::size_t>(layout_.rows_at_once)));
  map_ = {map_steps_.data(), map_rows_.data(), 0, batch_->lengths(), batch_->private_rows(), layout_.steps};
  if (batch_->has_contiguous_parts() && !batch_->is_ragged() && !rows_.empty()) map_.end_row = rows_.back() + 1;
  active_ = loop_of(*plan_.loop).reverse ? 0 : rows_.size();
  taken_ = 0;
  for_each_row(RowPhase::start);
}

void RowWorker::for_each_row(RowPhase phase) {
  std::ranges::copy(rows_, map_rows_.begin());
  std::fill_n(map_steps_.begin(), rows_.size(), 0);
  team_.run_phase(phase, std::ssize(rows_));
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
  const RowCalls::Chunk chunk{lowest, lowest + count - 1, rows_.first(is_full ? rows_.size() : 0), map_.end_row != 0,
                              batch_->has_contiguous_parts()};
  for (RowCalls& calls : team_.members()) calls.point_at_chunk(chunk);
  return true;
}

void RowWorker::run_interval(RowCalls& calls, std::size_t stage_index, std::span<const Step> steps) {
  const RowCalls::Stage& stage = calls.stages()[stage_index];
  const bool is_alone = layout_.grid.team == 1 || layout_.grid.shares_groups;
  const auto run = [&](std::int64_t cursor, std::int64_t rows) {
    return is_alone ? calls.run(stage.calls, cursor, rows) : team_.run_step(stage_index, cursor, rows);
  };
  if (stage.phase == RowPhase::checkpoint) {
    for (RowCalls& member : team_.members()) {
      if (is_alone && &member != &calls) continue;
      member.point_at_interval(stage.group, map_steps_[steps[0].cursor] / layout_.interval,
                               std::min(steps.front().cursor, steps.back().cursor), rows_.data());
    }
    run(0, std::max(steps.front().rows, steps.back().rows));
  } else if (stage.phase == RowPhase::recompute) {
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) run(step->cursor, step->rows);
  } else if (layout_.grid.team > 1 || calls.is_timed()) {
    for (const Step& step : steps) run(step.cursor, step.rows);
  } else {
    const std::span<const StepCall> with_prefetches = step_calls_[stage.group];
    for (const Step& step : steps) {
      for (const auto& [kernel, call] : with_prefetches) kernel(*call, step.cursor, step.rows);
    }
  }
}

void RowWorker::run_steps(RowCalls& calls) {
  const std::span<const RowCalls::Stage> all = calls.stages();
  auto first = std::ranges::find_if(all, [](const RowCalls::Stage& stage) { return is_stepwise(stage.phase); });
  while (first != all.end()) {
    const auto end =
        std::find_if(first, all.end(), [&](const RowCalls::Stage& stage) { return stage.group != first->group; });
    for (std::span<const Step> left = steps_; !left.empty();) {
      const std::int64_t position = map_steps_[left[0].cursor] % layout_.interval;
      const auto to_checkpoint =
          static_cast<std::size_t>(map_.chunk_step < 0 ? position + 1 : layout_.interval - position);
      const std::size_t count = layout_.interval == 1 ? left.size() : std::min(left.size(), to_checkpoint);
      for (auto stage = first; stage != end; ++stage)
        run_interval(calls, static_cast<std::size_t>(stage - all.begin()), left.first(count));
      left = left.subspan(count);
    }
    first = end;
  }
}

/// Outputs are zero past a row's length. Private tensors are skipped, since nothing reads their padding.
void RowWorker::clear_finished_rows() {
  const std::int64_t* lengths = batch_->lengths();
  if (rows_.empty() || lengths[rows_.back()] == layout_.steps) return;
  for (const Call& call : team_.leader().calls()) {
    const RowInstruction& instruction = team_.leader().instruction_of(call);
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
