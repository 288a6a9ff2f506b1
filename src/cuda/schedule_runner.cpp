#include "cuda/schedule_runner.hpp"

#include <limits>

#include "core/graph/evaluate.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "cuda/nodes.hpp"
#include "cuda/tensor_kernels.hpp"

namespace gyre::cuda {
namespace {

void read_variable(Execution& execution, const Node& node) {
  const Variable& variable = node.attributes.variable;
  const Sizes shape = execution.sizes(node.attributes.dims);
  const VariableState& state = VariableState::of(variable);
  if (state.blank) {
    Value zeros = execution.allocate(node.types[0].dtype, shape);
    zero_elements(execution.gpu, zeros.dtype, zeros.address(), zeros.count());
    execution.set(node.output(), std::move(zeros));
  } else if (state.is_random_state || execution[node.output()].shape != shape) {
    execution.set(node.output(), Value::of(gyre::read_variable(variable, shape)));
  }
}

Value element_of(Execution& execution, Value& sequence, std::int64_t index) {
  execution.on_device(sequence);
  Value element{sequence.dtype, {sequence.shape.begin() + 1, sequence.shape.end()}, sequence.memory, sequence.offset};
  element.offset += index * element.bytes();
  if (sequence.host && !is_floating(element.dtype)) {
    const std::span<std::byte> bytes =
        element.host.emplace(Tensor::zeros(element.dtype, element.shape)).mutable_bytes();
    copy_bytes(bytes.data(), sequence.host->bytes().data() + index * element.bytes(), bytes.size());
  }
  return element;
}

/// The outputs of a loop's steps. Integers that the host computed at every step are kept there, as the gradient's loop
/// will want them there.
class Stack {
 public:
  Stack(Execution& execution, DType dtype, Sizes shape) : execution_(execution), value_{dtype, std::move(shape)} {
    if (is_floating(dtype) || value_.shape.size() > 1) {
      value_.memory = execution.gpu.allocate(value_.bytes());
    } else {
      value_.host = Tensor::zeros(dtype, value_.shape);
    }
  }

  void set(std::int64_t index, Value& element) {
    if (value_.host && element.host) {
      TensorStorage::grow(*value_.host, index + 1);
      value_.shape = value_.host->shape();
      return copy_bytes(value_.host->mutable_bytes().data() + index * element.bytes(), element.host->bytes().data(),
                        element.host->bytes().size());
    }
    execution_.on_device(value_);
    value_.host.reset();
    grow(execution_, value_, index + 1);
    copy_elements(execution_.gpu, value_.dtype, value_.address() + index * element.bytes(),
                  execution_.on_device(element), element.count());
  }

  Value take() { return std::move(value_); }

 private:
  Execution& execution_;
  Value value_;
};

}  // namespace

void ScheduleRunner::run(const std::vector<ScheduleItem>& items) {
  for (const ScheduleItem& item : items) {
    if (item.rows) {
      row_runners_.try_emplace(&*item.rows, *item.rows, execution_).first->second.run();
    } else if (item.node->op == &op::loop) {
      run_loop(item);
    } else if (item.node->op == &op::variable) {
      read_variable(execution_, *item.node);
    } else {
      run_node(execution_, item);
    }
    for (const Expr& x : item.last_uses) execution_.release(x);
  }
}

void ScheduleRunner::run_loop(const ScheduleItem& item) {
  const Loop& loop = loop_of(*item.node);
  const LoopResults results(*item.node);
  const std::vector<Expr> returned = loop.results();
  const std::int64_t steps = loop.steps ? execution_.size(*loop.steps) : std::numeric_limits<std::int64_t>::max();
  check_steps(loop, steps, nullptr);
  const auto holds = [&](const Expr& x) { return !loop.stops() || execution_.on_host(execution_[x]).item<bool>(); };

  bool proceed = holds(loop.enter);
  std::vector<Value> carries;
  for (const Loop::Carry& carry : loop.carries) carries.push_back(execution_[carry.initial]);
  std::vector<Stack> stacks;
  for (const Expr& stack : results.stacks) {
    Sizes shape = execution_.sizes({stack.shape().begin() + 1, stack.shape().end()});
    shape.insert(shape.begin(), loop.stops() ? 0 : steps);
    stacks.emplace_back(execution_, stack.dtype(), std::move(shape));
  }

  std::int64_t taken = 0;
  for (; proceed && taken < steps; ++taken) {
    const std::int64_t index = loop.reverse ? steps - 1 - taken : taken;
    execution_.set(loop.scope->index, Value::of(index));
    for (std::size_t i = 0; i < carries.size(); ++i) execution_.set(loop.carries[i].parameter, std::move(carries[i]));
    for (const Loop::Sequence& sequence : loop.sequences)
      execution_.set(sequence.parameter, element_of(execution_, execution_[sequence.source], index));
    run(item.body);
    proceed = holds(loop.proceed);
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].set(index, execution_[loop.outputs[i].value]);
    for (std::size_t i = 0; i < carries.size(); ++i) carries[i] = execution_[loop.carries[i].next];
    for (const Expr& x : returned) {
      if (x.node()->scope == loop.scope) execution_.release(x);
    }
  }
  for (std::size_t i = 0; i < carries.size(); ++i) execution_.set(results.finals[i], std::move(carries[i]));
  for (std::size_t i = 0; i < stacks.size(); ++i) execution_.set(results.stacks[i], stacks[i].take());
  execution_.set(results.steps_taken, Value::of(taken));
}

}  // namespace gyre::cuda
