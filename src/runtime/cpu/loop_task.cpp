// The general form of a loop, which runs its body's tasks at each step. It serves what a row program cannot do: stop
// conditions, arrays, integers, float64, and loops within loops. Such a loop has no lengths.
#include <algorithm>
#include <limits>

#include "core/graph/evaluate.hpp"
#include "runtime/cpu/task.hpp"

namespace gyre::cpu {
namespace {

class LoopTask : public Task {
 public:
  LoopTask(const ScheduleItem& item, Context& context)
      : loop_(loop_of(*item.node)),
        slots_(context.slots),
        body_(item.body, context),
        index_(slots_[loop_.scope->index]) {
    const LoopResults results(*item.node);
    const std::vector<Expr> returned = loop_.results();
    taken_ = &slots_[results.steps_taken];
    if (loop_.steps) steps_ = slots_.size(*loop_.steps);
    if (loop_.stops()) {
      enter_ = &slots_[loop_.enter];
      proceed_ = &slots_[loop_.proceed];
    }
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      const Loop::Carry& carry = loop_.carries[i];
      const auto has_same_next = [&](const Loop::Carry& other) { return other.next.is(carry.next); };
      const bool takes_next =
          carry.next.node()->scope == loop_.scope && std::ranges::count_if(loop_.carries, has_same_next) == 1;
      carries_.push_back({&slots_[carry.initial], &slots_[carry.parameter], &slots_[carry.next],
                          &slots_[results.finals[i]], may_take(item, carry.initial), takes_next});
    }
    for (const Loop::Sequence& sequence : loop_.sequences)
      sequences_.push_back({&slots_[sequence.source], &slots_[sequence.parameter]});
    for (std::size_t i = 0; i < loop_.outputs.size(); ++i) {
      Shape shape = results.stacks[i].shape();
      if (loop_.stops()) shape[0] = 0;
      outputs_.push_back({&slots_[loop_.outputs[i].value], &slots_[results.stacks[i]], results.stacks[i].dtype(),
                          slots_.extents(shape)});
    }
    for (const Expr& x : returned) {
      if (x.node()->scope == loop_.scope) returned_.push_back(&slots_[x]);
    }
  }

  void run() override {
    const std::int64_t steps = loop_.steps ? steps_() : std::numeric_limits<std::int64_t>::max();
    check_steps(loop_, steps, nullptr);
    bool proceed = enter_ == nullptr || *elements<bool>(enter_->tensor);
    for (Carry& carry : carries_) slots_.hand_over(carry.held, *carry.initial, carry.takes_initial);
    for (Output& output : outputs_) slots_.prepare(*output.stack, output.dtype, output.shape());

    std::int64_t taken = 0;
    for (; proceed && taken < steps; ++taken) {
      const std::int64_t index = loop_.reverse ? steps - 1 - taken : taken;
      begin_step(index);
      body_.run();
      proceed = proceed_ == nullptr || *elements<bool>(proceed_->tensor);
      end_step(index);
    }
    for (Carry& carry : carries_) slots_.hand_over(*carry.last, carry.held, true);
    set_integer(*taken_, taken);
  }

 private:
  struct Carry {
    Slot* initial;
    Slot* parameter;
    Slot* next;
    Slot* last;
    bool takes_initial;
    bool takes_next;
    /// The value between steps, so that all carries change at once.
    Slot held;
  };

  struct Sequence {
    Slot* source;
    Slot* parameter;
  };

  struct Output {
    Slot* value;
    Slot* stack;
    DType dtype;
    Extents shape;
  };

  void set_integer(Slot& slot, std::int64_t value) {
    slots_.prepare(slot, int64, {});
    *elements<std::int64_t>(slot.tensor) = value;
  }

  void begin_step(std::int64_t index) {
    set_integer(index_, index);
    for (Carry& carry : carries_) slots_.hand_over(*carry.parameter, carry.held, true);
    for (const Sequence& sequence : sequences_) {
      const Tensor& source = sequence.source->tensor;
      slots_.prepare(*sequence.parameter, source.dtype(), std::span(source.shape()).subspan(1));
      const std::size_t bytes = sequence.parameter->tensor.bytes().size();
      copy_bytes(TensorStorage::data(sequence.parameter->tensor),
                 TensorStorage::data(source) + static_cast<std::size_t>(index) * bytes, bytes);
    }
  }

  void end_step(std::int64_t index) {
    for (const Output& output : outputs_) {
      if (proceed_ != nullptr) TensorStorage::grow(output.stack->tensor, index + 1);
      const std::span<const std::byte> bytes = output.value->tensor.bytes();
      copy_bytes(TensorStorage::data(output.stack->tensor) + static_cast<std::size_t>(index) * bytes.size(),
                 bytes.data(), bytes.size());
    }
    for (Carry& carry : carries_) slots_.hand_over(carry.held, *carry.next, carry.takes_next);
    for (Slot* slot : returned_) slots_.release(*slot);
  }

  const Loop& loop_;
  Slots& slots_;
  TaskList body_;
  Slot& index_;
  Slot* taken_ = nullptr;
  Size steps_;
  const Slot* enter_ = nullptr;
  const Slot* proceed_ = nullptr;
  std::vector<Carry> carries_;
  std::vector<Sequence> sequences_;
  std::vector<Output> outputs_;
  std::vector<Slot*> returned_;
};

}  // namespace

std::unique_ptr<Task> make_loop_task(const ScheduleItem& item, Context& context) {
  return std::make_unique<LoopTask>(item, context);
}

}  // namespace gyre::cpu
