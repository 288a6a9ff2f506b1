// Runs a row program: lays it out for the current sizes, packs any weights that have changed, has a `RowWorker` on each
// thread compute its rows, and adds up the workers' accumulators.
#include <algorithm>
#include <atomic>

#include "core/graph/evaluate.hpp"
#include "runtime/cpu/parallel.hpp"
#include "runtime/cpu/row_worker.hpp"

namespace gyre::cpu {
namespace {

class RowTask : public Task {
 public:
  RowTask(const RowPlan& plan, Context& context)
      : plan_(plan), context_(context), slots_(context.slots), weights_(plan.instructions.size()) {
    for (const Expr& size : sizes_used(plan)) sizes_.push_back({&slots_[size]});
    for (const Expr& x : plan.results) {
      const bool has_checkpoints = std::ranges::any_of(plan.instructions, [&](const RowInstruction& store) {
        return store.phase == RowPhase::checkpoint && store.transfer.tensor.is(x);
      });
      results_.push_back({&slots_[x], x.dtype(), slots_.extents(x.shape()), has_checkpoints});
    }
    for (const RowAccumulator& accumulator : plan.accumulators) {
      accumulators_.push_back({&slots_[accumulator.result],
                               accumulator.initial.defined() ? &slots_[accumulator.initial] : nullptr,
                               accumulator.buffer});
    }
    for (std::size_t i = 0; i < plan.instructions.size(); ++i) {
      if (plan.instructions[i].op == RowOp::product)
        matrices_.emplace_back(i, &context.packed(plan.instructions[i].weights,
                                                  context.products.for_instruction(plan, plan.instructions[i])));
    }
    if (!matrices_.empty()) packing_entry_ = context.profile_entry(plan.layer, plan.name + ": packing weights");
    if (plan.loop == nullptr) return;
    const Loop& loop = loop_of(*plan.loop);
    steps_ = slots_.size(plan.loop->attributes.dims[0]);
    taken_ = &slots_[plan.loop->outputs().back()];
    if (loop.lengths.defined()) given_lengths_ = &slots_[loop.lengths].tensor;
  }

  void run() override {
    if (plan_.loop != nullptr) check_steps(loop_of(*plan_.loop), steps_(), given_lengths_);
    for (Result& result : results_) {
      const std::span<std::int64_t> shape = result.shape();
      if (result.has_checkpoints) shape[0] = (shape[0] + checkpoint_interval - 1) / checkpoint_interval;
      slots_.prepare(*result.slot, result.dtype, shape);
    }
    lay_out_if_sizes_changed();
    for (std::size_t i = 0; i < workers_.size(); ++i) workers_[i]->prepare(*workers_[i - i % layout_.crew]);
    {
      const Stopwatch stopwatch(packing_entry_);
      for (const auto& [instruction, matrix] : matrices_) weights_[instruction] = matrix->current(context_.threads);
    }
    compute();
  }

  void repeat() override {
    if (layout_.parts > 1 || layout_.rows != layout_.chunk_rows || !accumulators_.empty()) return compute();
    workers_[0]->repeat_only_chunk();
  }

 private:
  struct KnownSize {
    const Slot* slot;
    std::int64_t value = 0;
  };

  struct Result {
    Slot* slot;
    DType dtype;
    Extents shape;
    bool has_checkpoints;
  };

  struct Accumulator {
    Slot* result;
    const Slot* initial;
    int buffer;
  };

  void compute() {
    if (plan_.loop != nullptr) {
      run_loop();
    } else {
      on_all_workers([&](RowWorker& worker) { worker.run_block(weights_); });
    }
    if (!accumulators_.empty()) reduce_accumulators();
  }

  void lay_out_if_sizes_changed() {
    bool changed = workers_.empty();
    for (KnownSize& size : sizes_) {
      const std::int64_t value = integer_at(size.slot->tensor);
      changed = changed || value != size.value;
      size.value = value;
    }
    if (!changed) return;
    workers_.clear();
    const bool calls_threads = std::ranges::any_of(plan_.instructions, [&](const RowInstruction& instruction) {
      return context_.products.for_instruction(plan_, instruction).has_threads;
    });
    layout_ = RowLayout(plan_, slots_, calls_threads ? 1 : context_.threads);
    for (int number = 0; number < layout_.parts * layout_.crew; ++number)
      workers_.push_back(std::make_unique<RowWorker>(plan_, layout_, context_, number));
  }

  template <class Work>
  void on_all_workers(const Work& work) {
    in_parallel(static_cast<int>(workers_.size()),
                [&](int number) { work(*workers_[static_cast<std::size_t>(number)]); });
  }

  /// Each piece is a parallel region of its own. Barriers within one would hang if OpenMP granted fewer threads.
  void run_crews() {
    on_all_workers([&](RowWorker& worker) { worker.start_loop(weights_, batch_); });
    for (;;) {
      std::atomic<bool> has_steps = false;
      on_all_workers([&](RowWorker& worker) {
        if (worker.start_chunk()) has_steps = true;
      });
      if (!has_steps) break;
      on_all_workers([](RowWorker& worker) { worker.run_steps(); });
      on_all_workers([](RowWorker& worker) { worker.finish_chunk(); });
    }
    on_all_workers([](RowWorker& worker) { worker.finish_rows(); });
  }

  void run_loop() {
    batch_.arrange(layout_.rows, layout_.steps, given_lengths_, layout_.parts, context_.threads);
    if (layout_.crew == 1) {
      on_all_workers([&](RowWorker& worker) { worker.run_loop(weights_, batch_); });
    } else {
      run_crews();
    }
    slots_.prepare(*taken_, int64, {});
    *elements<std::int64_t>(taken_->tensor) = layout_.steps;
  }

  /// In the order of the threads, so that the same thread count gives the same bits.
  void reduce_accumulators() {
    double cycles = 0;
    for (const Accumulator& accumulator : accumulators_)
      cycles += static_cast<double>(accumulator.result->tensor.size() * std::ssize(workers_)) / 4;
    const int parts = useful_threads(cycles, context_.threads);
    in_parallel(parts, [&](int part) {
      for (const Accumulator& accumulator : accumulators_) {
        const std::int64_t size = accumulator.result->tensor.size();
        const std::int64_t begin = part_begin(size, part, parts, cache_line_floats);
        Call call{.width = part_begin(size, part + 1, parts, cache_line_floats) - begin};
        call.out.data = call.in[0].data = elements<float>(accumulator.result->tensor) + begin;
        const auto add = [&](const float* terms) {
          call.in[1].data = const_cast<float*>(terms) + begin;
          add_(call, 0, 1);
        };
        for (std::size_t other = 1; other < workers_.size(); ++other)
          add(workers_[other]->accumulator(accumulator.buffer));
        if (accumulator.initial != nullptr) add(elements<float>(accumulator.initial->tensor));
      }
    });
  }

  const RowPlan& plan_;
  Context& context_;
  Slots& slots_;
  Kernel add_ = context_.row_kernels.map(op::add, false).vectors;
  std::vector<KnownSize> sizes_;
  std::vector<Result> results_;
  std::vector<Accumulator> accumulators_;
  std::vector<std::pair<std::size_t, PackedWeights*>> matrices_;
  std::vector<const float*> weights_;
  ProfileEntry* packing_entry_ = nullptr;

  RowLayout layout_;
  std::vector<std::unique_ptr<RowWorker>> workers_;

  Size steps_;
  Slot* taken_ = nullptr;
  const Tensor* given_lengths_ = nullptr;
  BatchRows batch_;
};

}  // namespace

std::unique_ptr<Task> make_row_task(const RowPlan& plan, Context& context) {
  return std::make_unique<RowTask>(plan, context);
}

}  // namespace gyre::cpu
