// Runs flat programs: a whole graph, or a loop a chunk of steps at a time.
#include <algorithm>

#include "core/graph/evaluate.hpp"
#include "runtime/cpu/flat_kernels.hpp"
#include "runtime/cpu/task.hpp"

namespace gyre::cpu {
namespace {

/// A flat program with its kernels and its memory.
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
  }

  void load(std::size_t input, const Slot& from, std::int64_t offset = 0) {
    const auto [place, size] = program_.inputs[input];
    std::copy_n(elements<float>(from.tensor) + offset, size, elements<float>(memory_) + place);
  }
  void run() {
    auto* const memory = elements<float>(memory_);
    for (const FlatCall& call : calls_) call.kernel(call, memory);
  }
  void store(std::size_t output, Slot& to, std::int64_t offset = 0) const {
    kernels_.store(program_.outputs[output], elements<float>(memory_), elements<float>(to.tensor) + offset);
  }

 private:
  const FlatProgram& program_;
  const FlatKernels& kernels_;
  Tensor memory_;
  std::vector<FlatCall> calls_;
};

/// The slots of a task's results.
class FlatResults {
 public:
  FlatResults(std::span<const Expr> results, Slots& slots) : slots_(slots) {
    for (const Expr& x : results) results_.emplace_back(&slots[x], slots.extents(x.shape()));
  }

  void prepare() {
    for (auto& [slot, shape] : results_) slots_.prepare(*slot, float32, shape());
  }
  std::size_t size() const { return results_.size(); }
  Slot& operator[](std::size_t index) { return *results_[index].first; }

 private:
  Slots& slots_;
  std::vector<std::pair<Slot*, Extents>> results_;
};

class FlatGraphTask : public Task {
 public:
  FlatGraphTask(const FlatPlan& plan, Context& context)
      : machine_(plan.program), results_(plan.outputs, context.slots), entry_(context.profile_entry({}, "flat")) {
    for (const Expr& x : plan.inputs) inputs_.push_back(&context.slots[x]);
  }

  void run() override {
    const Stopwatch stopwatch(entry_);
    results_.prepare();
    repeat();
  }

  void repeat() override {
    for (std::size_t i = 0; i < inputs_.size(); ++i) machine_.load(i, *inputs_[i]);
    machine_.run();
    for (std::size_t i = 0; i < results_.size(); ++i) machine_.store(i, results_[i]);
  }

 private:
  FlatMachine machine_;
  std::vector<const Slot*> inputs_;
  FlatResults results_;
  ProfileEntry* entry_;
};

class FlatLoopTask : public Task {
 public:
  FlatLoopTask(const ScheduleItem& item, Context& context)
      : plan_(*item.flat),
        loop_(loop_of(*item.node)),
        slots_(context.slots),
        step_(plan_.program),
        chunk_(plan_.chunk),
        steps_(slots_.size(item.node->attributes.dims[0])),
        results_(std::span<const Expr>(item.node->outputs()).first(plan_.program.outputs.size()), slots_),
        taken_(slots_[item.node->outputs().back()]),
        entry_(context.profile_entry(item.node->layer, "loop " + loop_.name + ": flat")) {
    for (const Expr& x : plan_.inputs) inputs_.push_back(&slots_[x]);
    for (const Loop::Carry& carry : loop_.carries) inputs_.push_back(&slots_[carry.initial]);
    for (const Loop::Sequence& sequence : loop_.sequences) inputs_.push_back(&slots_[sequence.source]);
    if (!plan_.unit_size.defined()) return;
    unit_size_ = slots_.size(Dim::of(plan_.unit_size));
    otherwise_ = make_loop_task(item, context);
  }

  void run() override {
    if (otherwise_ && unit_size_() != 1) return otherwise_->run();
    const Stopwatch stopwatch(entry_);
    const std::int64_t steps = steps_();
    check_steps(loop_, steps, nullptr);
    results_.prepare();
    for (std::size_t i = 0; i < loop_.carries.size(); ++i)
      TensorStorage::assign(results_[i].tensor, inputs_[plan_.inputs.size() + i]->tensor);
    for (std::int64_t taken = 0; taken < steps;) {
      const std::int64_t count = steps - taken < plan_.chunk_steps ? 1 : plan_.chunk_steps;
      take_steps(count > 1 ? chunk_ : step_, loop_.reverse ? steps - taken - count : taken);
      taken += count;
    }
    slots_.prepare(taken_, int64, {});
    *elements<std::int64_t>(taken_.tensor) = steps;
  }

 private:
  void take_steps(FlatMachine& machine, std::int64_t first) {
    const std::size_t carries = loop_.carries.size();
    std::size_t input = 0;
    for (; input < plan_.inputs.size(); ++input) machine.load(input, *inputs_[input]);
    for (std::size_t i = 0; i < carries; ++i) machine.load(input++, results_[i]);
    for (; input < inputs_.size(); ++input)
      machine.load(input, *inputs_[input], first * plan_.program.inputs[input].size);
    machine.run();
    for (std::size_t i = 0; i < results_.size(); ++i)
      machine.store(i, results_[i], i < carries ? 0 : first * plan_.program.outputs[i].size);
  }

  const FlatPlan& plan_;
  const Loop& loop_;
  Slots& slots_;
  FlatMachine step_;
  FlatMachine chunk_;
  Size steps_;
  Size unit_size_;
  std::unique_ptr<Task> otherwise_;
  std::vector<const Slot*> inputs_;
  /// The carries, which hold the state between chunks, and then the stacks.
  FlatResults results_;
  Slot& taken_;
  ProfileEntry* entry_;
};

}  // namespace

std::unique_ptr<Task> make_flat_task(const ScheduleItem& item, Context& context) {
  if (item.node != nullptr) return std::make_unique<FlatLoopTask>(item, context);
  return std::make_unique<FlatGraphTask>(*item.flat, context);
}

}  // namespace gyre::cpu
