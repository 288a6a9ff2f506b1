#include "runtime/cpu/rows/row_task.hpp"

#include <algorithm>

#include "core/graph/evaluate.hpp"
#include "runtime/cpu/parallel.hpp"

namespace gyre::cpu {

RowTask::RowTask(const RowPlan& plan, Context& context)
    : plan_(plan), context_(context), slots_(context.slots), weights_(plan.instructions.size()) {
  for (const Expr& size : sizes_used(plan)) sizes_.push_back({&slots_[size]});
  for (const Expr& x : plan.results) {
    const bool has_checkpoints = std::ranges::any_of(plan.instructions, [&](const RowInstruction& store) {
      return store.phase == RowPhase::checkpoint && store.transfer.tensor.is(x);
    });
    results_.push_back({&slots_[x], x.dtype(), slots_.extents(x.shape()), has_checkpoints});
  }
  for (const RowAccumulator& sum : plan.accumulators)
    initial_sums_.push_back(sum.initial.defined() ? &slots_[sum.initial] : nullptr);
  for (std::size_t i = 0; i < plan.instructions.size(); ++i) {
    const RowInstruction& instruction = plan.instructions[i];
    const ProductKernels& kernels = context.products.for_instruction(plan, instruction);
    calls_blas_ = calls_blas_ || kernels.has_threads;
    if (instruction.op == RowOp::product) matrices_.emplace_back(i, &context.packed(instruction.weights, kernels));
  }
  if (!matrices_.empty()) packing_entry_ = context.profile_entry(plan.layer, plan.name + ": packing weights");
  if (plan.loop == nullptr) return;
  const Loop& loop = loop_of(*plan.loop);
  steps_ = slots_.size(plan.loop->attributes.dims[0]);
  taken_ = &slots_[plan.loop->outputs().back()];
  if (loop.lengths.defined()) given_lengths_ = &slots_[loop.lengths].tensor;
}

void RowTask::run() {
  take_sizes();
  prepare(context_.threads, 0);
  compute();
  if (context_.profiles) context_.estimate += work_->estimate(layout_.grid);
}

void RowTask::repeat() {
  if (layout_.rows != 1 || layout_.grid.team > 1 || !plan_.accumulators.empty()) return compute();
  // One row is one tile, so the calls simply follow one another.
  for (const Call& call : workers_[0]->team().leader().calls()) call.kernel(call, 0, 1);
}

bool RowTask::take_sizes() {
  if (plan_.loop != nullptr) check_steps(loop_of(*plan_.loop), steps_(), given_lengths_);
  for (Result& result : results_) {
    const std::span<std::int64_t> shape = result.shape();
    if (result.has_checkpoints) shape[0] = (shape[0] + checkpoint_interval - 1) / checkpoint_interval;
    slots_.prepare(*result.slot, result.dtype, shape);
  }
  bool changed = !work_;
  for (KnownSize& size : sizes_) {
    const std::int64_t value = integer_at(size.slot->tensor);
    changed = changed || value != size.value;
    size.value = value;
  }
  if (changed) {
    work_.emplace(plan_, slots_);
    threads_ = 0;
  }
  return changed;
}

void RowTask::prepare(int threads, int first_scratch) {
  if (threads != threads_) {
    workers_.clear();
    layout_ = RowLayout(plan_, slots_, *work_, work_->best_grid(usable(threads)));
    for (int part = 0; part < layout_.grid.parts; ++part)
      workers_.push_back(std::make_unique<RowWorker>(plan_, layout_, context_, part));
    threads_ = threads;
  }
  for (const std::unique_ptr<RowWorker>& worker : workers_) worker->prepare(first_scratch);
  {
    const Stopwatch stopwatch(packing_entry_);
    for (const auto& [instruction, matrix] : matrices_)
      weights_[instruction] = matrix->current(context_.threads, context_.profiles ? &context_.estimate : nullptr);
  }
  if (plan_.loop == nullptr) return;
  batch_.arrange(layout_.rows, layout_.steps, given_lengths_, layout_.grid.parts, context_.threads);
  slots_.prepare(*taken_, int64, {});
  *elements<std::int64_t>(taken_->tensor) = layout_.steps;
}

void RowTask::compute() {
  in_parallel(
      layout_.grid.parts,
      [&](int part) {
        RowWorker& worker = *workers_[static_cast<std::size_t>(part)];
        return plan_.loop != nullptr ? worker.run_loop(weights_, batch_) : worker.run_block(weights_);
      },
      layout_.grid.team);
  if (!plan_.accumulators.empty()) reduce_accumulators();
}

/// In the order of the threads, so that the same thread count gives the same bits.
void RowTask::reduce_accumulators() {
  const auto size_of_sum = [&](const RowAccumulator& sum) {
    return layout_.sizes[static_cast<std::size_t>(sum.buffer)];
  };
  double cycles = 0;
  for (const RowAccumulator& sum : plan_.accumulators)
    cycles += static_cast<double>(size_of_sum(sum) * layout_.grid.parts) / elements_per_cycle;
  const int shares = useful_threads(cycles, threads_);
  const RowCalls& first = workers_[0]->team().leader();
  in_parallel(shares, [&](int share) {
    for (std::size_t i = 0; i < plan_.accumulators.size(); ++i) {
      const RowAccumulator& sum = plan_.accumulators[i];
      const std::int64_t begin = part_begin(size_of_sum(sum), share, shares, cache_line_floats);
      Call call{.width = part_begin(size_of_sum(sum), share + 1, shares, cache_line_floats) - begin};
      call.out.data = call.in[0].data = first.accumulator(sum) + begin;
      const auto add = [&](float* terms) {
        call.in[1].data = terms + begin;
        add_(call, 0, 1);
      };
      for (const std::unique_ptr<RowWorker>& worker : workers_) {
        for (const RowCalls& member : worker->team().members()) {
          if (&member != &first && member.accumulator(sum) != nullptr) add(member.accumulator(sum));
        }
      }
      if (initial_sums_[i] != nullptr) add(elements<float>(initial_sums_[i]->tensor));
    }
  });
}

std::unique_ptr<Task> make_row_task(const RowPlan& plan, Context& context) {
  return std::make_unique<RowTask>(plan, context);
}

}  // namespace gyre::cpu
