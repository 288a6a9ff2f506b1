// Tasks for single nodes. Most use the op's reference kernel, on memory that the workspace reuses.
#include <exception>

#include "core/graph/evaluate.hpp"
#include "core/graph/graph_state.hpp"
#include "runtime/cpu/calls.hpp"
#include "runtime/cpu/parallel.hpp"
#include "runtime/cpu/task.hpp"

namespace gyre::cpu {
namespace {

class VariableTask : public Task {
 public:
  VariableTask(const Node& node, Context& context)
      : variable_(node.attributes.variable),
        slots_(context.slots),
        result_(slots_[node.output()]),
        shape_(slots_.extents(node.attributes.dims)) {}

  void run() override {
    result_.tensor = read_variable(variable_, shape_());
    const VariableState& state = VariableState::of(variable_);
    if (state.carried || state.is_random_state) {
      slots_.touch(result_);
    } else {
      result_.stamp = state.version;
    }
  }

 private:
  Variable variable_;
  Slots& slots_;
  Slot& result_;
  Extents shape_;
};

class NodeTask : public Task {
 public:
  NodeTask(const ScheduleItem& item, Context& context)
      : context_(context),
        node_(*item.node),
        result_(context.slots[node_.output()]),
        dims_(context.slots.extents(node_.attributes.dims)),
        takes_operand_(node_.op->traits.updates_operand && may_take(item, node_.operands[0])),
        entry_(node_.op->traits.view ? nullptr : context.profile_entry(node_.layer, std::string(node_.op->name))) {
    result_.borrows = node_.op->traits.view && !is_integer_scalar(node_.output());
    Shape shape = node_.types[0].shape;
    if (node_.types[0].array) shape.insert(shape.begin(), 0);
    shape_ = context.slots.extents(shape);
    for (const Expr& operand : node_.operands) operands_.push_back(&context.slots[operand].tensor);
    if (!node_.operands.empty()) first_ = &context.slots[node_.operands[0]];
  }

  void run() final {
    const Stopwatch stopwatch(entry_);
    Slots& slots = context_.slots;
    if (node_.op->traits.view) return run_view();
    if (!node_.op->traits.updates_operand) {
      slots.prepare(result_, node_.types[0].dtype, shape_());
    } else if (takes_operand_ && !first_->borrows && TensorStorage::is_sole_owner(first_->tensor)) {
      slots.hand_over(result_, *first_, true);
    } else {
      slots.prepare(result_, first_->tensor.dtype(), first_->tensor.shape());
      TensorStorage::assign(result_.tensor, first_->tensor);
    }
    evaluate({node_, operands_, dims_(), result_.tensor});
  }

  bool is_settled() const final { return result_.borrows && !node_.op->traits.may_fail; }

  void repeat() final {
    evaluate({node_, operands_, dims_(), node_.op->traits.view ? view_ : result_.tensor});
    if (node_.op->traits.view && !result_.borrows) {
      copy_bytes(TensorStorage::data(result_.tensor), TensorStorage::data(view_), view_.bytes().size());
    }
  }

 protected:
  virtual void evaluate(const Evaluation& evaluation) {
    node_.op->evaluate(evaluation);
    if (!node_.op->traits.view) note_cost(static_cast<double>(evaluation.result.size()), 1);
  }
  void note_cost(double cycles, int threads) {
    if (context_.profiles) context_.estimate += evenly_shared(cycles, 0, threads);
  }

  Context& context_;

 private:
  void run_view() {
    context_.slots.touch(result_);
    if (result_.borrows) return evaluate({node_, operands_, dims_(), result_.tensor});
    evaluate({node_, operands_, dims_(), view_});
    TensorStorage::assign(result_.tensor, view_);
    TensorStorage::drop_memory(view_);
  }

  const Node& node_;
  Slot& result_;
  Slot* first_ = nullptr;
  std::vector<const Tensor*> operands_;
  Extents shape_;
  Extents dims_;
  Tensor view_;
  bool takes_operand_;
  ProfileEntry* entry_;
};

/// The gradient of a weight outside any loop.
class OuterSumTask : public NodeTask {
 public:
  using NodeTask::NodeTask;

 private:
  void evaluate(const Evaluation& e) override {
    if (e.result.size() == 0) return;
    Call call{.width = e.result.shape()[1], .depth = e.result.shape()[0], .overwrite = true};
    call.out = {.data = elements<float>(e.result), .stride = call.width};
    call.in[0] = {.data = elements<float>(e.operand(0)), .stride = call.depth};
    call.in[1] = {.data = elements<float>(e.operand(1)), .stride = call.width};
    const std::int64_t lines = e.operand(0).size() / call.depth;
    const ProductKernels& kernels = context_.products.for_weights(e.result.size());
    call.inner = kernels.outer_product;
    call.threads =
        kernels.has_threads ? 1 : useful_threads(product_cycles(lines, call.depth, call.width), context_.threads);
    call.scratch = context_.scratch_for(0, call.threads * outer_scratch_size);
    split_outer_product(call, 0, lines);
    note_cost(product_cycles(lines, call.depth, call.width), call.threads);
  }
};

/// For an op whose reference kernel can compute one part of the result, so that threads can share it.
class DivisibleTask : public NodeTask {
 public:
  using NodeTask::NodeTask;

 private:
  void evaluate(const Evaluation& e) override {
    const Op& op = *e.node.op;
    const auto moved = static_cast<double>((op.traits.updates_operand ? *e.operands.back() : e.result).size());
    // Rough costs: a random draw is arithmetic, and the other ops only move elements.
    const double cycles = &op == &op::uniform ? 8 * moved : moved / 3;
    const int parts = useful_threads(cycles, context_.threads);
    note_cost(cycles, parts);
    if (parts == 1) return op.evaluate(e);
    // Every share checks the same operands, so the first speaks for all.
    std::exception_ptr failure;
    in_parallel(parts, [&](int part) {
      try {
        op.evaluate({e.node, e.operands, e.dims, e.result, part, parts});
      } catch (...) {
        if (part == 0) failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  }
};

}  // namespace

std::unique_ptr<Task> make_node_task(const ScheduleItem& item, Context& context) {
  const Node& node = *item.node;
  if (node.op == &op::variable) return std::make_unique<VariableTask>(node, context);
  if (node.op == &op::outer_sum && node.types[0].dtype == float32) return std::make_unique<OuterSumTask>(item, context);
  if (node.op->traits.divisible) return std::make_unique<DivisibleTask>(item, context);
  return std::make_unique<NodeTask>(item, context);
}

}  // namespace gyre::cpu
