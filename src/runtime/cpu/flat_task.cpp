// Runs flat programs: a whole graph, or a loop a chunk of steps at a time. Threads share the rows of a batch.
#include <algorithm>
#include <deque>

#include "core/graph/evaluate.hpp"
#include "runtime/cpu/flat_kernels.hpp"
#include "runtime/cpu/parallel.hpp"
#include "runtime/cpu/task.hpp"

namespace gyre::cpu {
namespace {

struct FlatRow {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

/// A flat program with its kernels and its memory. It computes one row of the tensors that it loads and stores.
class FlatMachine {
 public:
  explicit FlatMachine(const FlatProgram& program)
      : program_(program), kernels_(flat_kernels()), memory_(Tensor::zeros(float32, {program.memory_size})) {
    std::ranges::copy(program.constants, elements<float>(memory_));
    for (const FlatInstruction& instruction : program.instructions) {
      calls_.push_back({kernels_.find(instruction), program.tables.data() + instruction.table,
                        elements<float>(program.weights) + instruction.weights, instruction.count, instruction.terms,
                        instruction.stride, instruction.result});
    }
    for (const FlatProgram::Output& output : program.outputs) {
      if (output.row_size > 0 && output.size > std::max(output.row_size, std::ssize(pieces_)))
        pieces_.resize(output.size);
    }
  }

  /// `offset` is where it would start in a batch of one.
  void load(std::size_t input, const Slot& slot, FlatRow row, std::int64_t offset = 0) {
    const auto [place, size, row_size] = program_.inputs[input];
    const float* from = elements<float>(slot.tensor);
    float* to = elements<float>(memory_) + place;
    if (row.count == 1 || row_size == 0) {
      std::copy_n(from + offset, size, to);
      return;
    }
    for (std::int64_t i = 0; i < size; i += row_size)
      std::copy_n(from + (offset + i) * row.count + row.index * row_size, row_size, to + i);
  }

  void run() {
    auto* const memory = elements<float>(memory_);
    for (const FlatCall& call : calls_) call.kernel(call, memory);
  }

  void store(std::size_t index, Slot& slot, FlatRow row, std::int64_t offset = 0) {
    const FlatProgram::Output& output = program_.outputs[index];
    float* to = elements<float>(slot.tensor) + offset * row.count + row.index * output.row_size;
    const bool is_one_piece = row.count == 1 || output.size == output.row_size;
    kernels_.store(output, elements<float>(memory_), is_one_piece ? to : pieces_.data());
    for (std::int64_t i = 0; !is_one_piece && i < output.size; i += output.row_size)
      std::copy_n(&pieces_[i], output.row_size, to + i * row.count);
  }

 private:
  const FlatProgram& program_;
  const FlatKernels& kernels_;
  Tensor memory_;
  std::vector<FlatCall> calls_;
  /// An output on its way to a tensor in which other rows lie between its parts.
  std::vector<float> pieces_;
};

/// A graph is like a loop of one step that has only invariants and stacks.
class FlatTask : public Task {
 public:
  FlatTask(const ScheduleItem& item, Context& context)
      : plan_(*item.flat), loop_(item.node == nullptr ? nullptr : &loop_of(*item.node)), context_(context) {
    Slots& slots = context.slots;
    std::vector<Expr> results = plan_.outputs;
    for (const Expr& x : plan_.inputs) inputs_.push_back(&slots[x]);
    if (loop_ != nullptr) {
      for (const Loop::Carry& carry : loop_->carries) inputs_.push_back(&slots[carry.initial]);
      for (const Loop::Sequence& sequence : loop_->sequences) inputs_.push_back(&slots[sequence.source]);
      carries_ = loop_->carries.size();
      results = item.node->outputs();
      taken_ = &slots[results.back()];
      results.pop_back();
    }
    for (const Expr& x : results) results_.push_back({&slots[x], slots.extents(x.shape())});
    steps_ = slots.size(loop_ == nullptr ? Dim(1) : item.node->attributes.dims[0]);
    rows_ = slots.size(plan_.batch.defined() ? Dim::of(plan_.batch) : Dim(1));
    if (plan_.max_rows) otherwise_ = make_loop_task(item, context);
    entry_ = loop_ == nullptr ? context.profile_entry({}, "flat")
                              : context.profile_entry(item.node->layer, "loop " + loop_->name + ": flat");
  }

  void run() override {
    const std::int64_t rows = rows_();
    if (otherwise_ && (rows == 0 || rows > plan_.max_rows)) return otherwise_->run();
    const Stopwatch stopwatch(entry_);
    const std::int64_t steps = steps_();
    if (loop_ != nullptr) {
      check_steps(*loop_, steps, nullptr);
      context_.slots.prepare(*taken_, int64, {});
      *elements<std::int64_t>(taken_->tensor) = steps;
    }
    for (Result& result : results_) context_.slots.prepare(*result.slot, float32, result.shape());
    for (std::size_t i = 0; i < carries_; ++i)
      TensorStorage::assign(results_[i].slot->tensor, inputs_[plan_.inputs.size() + i]->tensor);

    const double cycles = product_cycles(rows, steps, plan_.program.multiply_adds);
    const int parts = useful_threads(cycles, static_cast<int>(std::clamp<std::int64_t>(rows, 1, context_.threads)));
    while (std::ssize(machines_) < parts) machines_.push_back({FlatMachine(plan_.program), FlatMachine(plan_.chunk)});
    if (context_.profiles) context_.estimate += evenly_shared(cycles, 0, parts);
    in_parallel(parts, [&](int part) {
      for (std::int64_t row = part_begin(rows, part, parts); row < part_begin(rows, part + 1, parts); ++row)
        run_row(machines_[part], {row, rows}, steps);
    });
  }

  void repeat() override { take_steps(machines_[0].step, {}, 0); }

 private:
  struct Machines {
    FlatMachine step;
    FlatMachine chunk;
  };
  struct Result {
    Slot* slot;
    Extents shape;
  };

  void run_row(Machines& machines, FlatRow row, std::int64_t steps) {
    for (std::int64_t taken = 0; taken < steps;) {
      const std::int64_t count = steps - taken < plan_.chunk_steps ? 1 : plan_.chunk_steps;
      const bool is_reversed = loop_ != nullptr && loop_->reverse;
      take_steps(count > 1 ? machines.chunk : machines.step, row, is_reversed ? steps - taken - count : taken);
      taken += count;
    }
  }

  void take_steps(FlatMachine& machine, FlatRow row, std::int64_t first) {
    std::size_t input = 0;
    for (; input < plan_.inputs.size(); ++input) machine.load(input, *inputs_[input], row);
    for (std::size_t i = 0; i < carries_; ++i) machine.load(input++, *results_[i].slot, row);
    for (; input < inputs_.size(); ++input)
      machine.load(input, *inputs_[input], row, first * plan_.program.inputs[input].size);
    machine.run();
    for (std::size_t i = 0; i < results_.size(); ++i)
      machine.store(i, *results_[i].slot, row, i < carries_ ? 0 : first * plan_.program.outputs[i].size);
  }

  const FlatPlan& plan_;
  /// Null for a graph.
  const Loop* loop_;
  Context& context_;
  Size steps_;
  Size rows_;
  std::vector<const Slot*> inputs_;
  /// The carries, which hold the state between chunks, and then the stacks.
  std::vector<Result> results_;
  std::size_t carries_ = 0;
  Slot* taken_ = nullptr;
  /// For each thread.
  std::deque<Machines> machines_;
  std::unique_ptr<Task> otherwise_;
  ProfileEntry* entry_ = nullptr;
};

}  // namespace

std::unique_ptr<Task> make_flat_task(const ScheduleItem& item, Context& context) {
  return std::make_unique<FlatTask>(item, context);
}

}  // namespace gyre::cpu
