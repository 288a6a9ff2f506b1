#include "two_pass_function.hpp"

#include <algorithm>

#include "core/graph/op.hpp"
#include "core/graph/tensor_storage.hpp"
#include "gyre/core/grad.hpp"
#include "runtime/function_state.hpp"

namespace gyre::python {
namespace {

/// Each forward pass that waits for its backward pass has a workspace, and a loop over steps may make thousands.
constexpr std::size_t max_idle_workspaces = 32;

Type type_of_result(const Node& node) { return type_of(node.operands[1]); }

void evaluate_late_gradient(const Evaluation& e) {
  if (e.operand(0).shape() != e.operand(1).shape()) fail("the gradient of ", e.operand(1), " cannot be ", e.operand(0));
  TensorStorage::view(e.result, e.operand(0), e.operand(1).shape());
}

/// (gradient, its result, all results): the gradient, once the results are complete. No pass knows this op, so none
/// fuses work of the forward pass with work that needs a gradient, or moves it behind such work.
const Op late_gradient{"late_gradient",        -1,      type_of_result,
                       evaluate_late_gradient, nullptr, {.view = true, .may_fail = true}};

bool is_view_of_constant(Expr x) {
  while (x.node()->op->traits.view) x = x.node()->operands[0];
  return made_by(x, op::constant);
}

void require_count(std::size_t given, std::size_t expected, const char* noun) {
  if (given != expected) fail("the layer takes ", expected, ' ', noun, ", but was given ", given);
}

}  // namespace

TwoPassFunction::TwoPassFunction(const Trace& trace, const std::vector<std::size_t>& wanted, int threads)
    : arguments_(trace.arguments.size()), results_(trace.results.size()) {
  std::vector<Expr> inputs = trace.arguments;
  std::vector<Expr> differentiated;
  std::vector<Expr> seeds;
  for (const Expr& result : trace.results) {
    if (wanted.empty() || !is_floating(result.dtype())) continue;
    const std::string name = message("gradient ", result_gradients_++);
    std::vector<Axis> axes;
    for (int axis = 0; axis < result.rank(); ++axis) axes.emplace_back(message(name, " axis ", axis));
    std::vector<Expr> operands{inputs.emplace_back(trace.graph->input(name, result.dtype(), axes)), result};
    operands.insert(operands.end(), trace.results.begin(), trace.results.end());
    differentiated.push_back(result);
    seeds.push_back(apply(late_gradient, operands));
  }
  std::vector<Expr> leaves;
  for (const std::size_t position : wanted) leaves.push_back(trace.arguments.at(position));
  std::vector<Expr> outputs = trace.results;
  std::ranges::copy(vjp(differentiated, seeds, leaves), std::back_inserter(outputs));
  function_ = compile(inputs, outputs, {.threads = threads});
}

std::unique_ptr<Workspace> TwoPassFunction::take_workspace() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    std::unique_ptr<Workspace> workspace = std::move(idle_.back());
    idle_.pop_back();
    return workspace;
  }
  return FunctionState::of(function_).executable->make_workspace();
}

void TwoPassFunction::give_back(std::unique_ptr<Workspace> workspace, const std::vector<Tensor>& lent) {
  const auto is_still_borrowed = [](const Tensor& tensor) {
    return TensorStorage::capacity(tensor) == 0 && !TensorStorage::is_sole_owner(tensor);
  };
  if (std::ranges::any_of(lent, is_still_borrowed)) return;
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < max_idle_workspaces) idle_.push_back(std::move(workspace));
}

std::vector<Tensor> TwoPassFunction::outputs_of(const Workspace& workspace, std::size_t begin, std::size_t end,
                                                const std::vector<Tensor>& given) const {
  std::vector<const std::byte*> taken;
  for (const Tensor& tensor : given) taken.push_back(TensorStorage::data(tensor));
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < end; ++i) {
    const Tensor& output = workspace.output(i);
    const bool is_shared = std::ranges::count(taken, TensorStorage::data(output)) > 0 ||
                           is_view_of_constant(function_.optimized_outputs()[i]);
    taken.push_back(TensorStorage::data(output));
    if (i < begin) continue;
    outputs.push_back(output);
    if (is_shared) outputs.back().mutable_bytes();
  }
  return outputs;
}

std::vector<Tensor> TwoPassFunction::call(const std::vector<Tensor>& arguments) {
  require_count(arguments.size(), arguments_, "arguments");
  if (result_gradients_ > 0) fail("this function has a backward pass, and so needs a tape");
  std::unique_ptr<Workspace> workspace = take_workspace();
  workspace->run(arguments);
  std::vector<Tensor> results = outputs_of(*workspace, 0, results_, arguments);
  give_back(std::move(workspace), arguments);
  return results;
}

TwoPassFunction::Tape::Tape(std::shared_ptr<TwoPassFunction> function, std::vector<Tensor> arguments)
    : function_(std::move(function)), arguments_(std::move(arguments)), workspace_(function_->take_workspace()) {
  require_count(arguments_.size(), function_->arguments_, "arguments");
  workspace_->start(arguments_);
}

TwoPassFunction::Tape::~Tape() {
  if (workspace_) function_->give_back(std::move(workspace_));
}

std::vector<Tensor> TwoPassFunction::Tape::results() const {
  return function_->outputs_of(*workspace_, 0, function_->results_, arguments_);
}

std::vector<Tensor> TwoPassFunction::Tape::backward(const std::vector<Tensor>& result_gradients) {
  require_count(result_gradients.size(), function_->result_gradients_, "gradients");
  // If this throws, the workspace is dropped with whatever it held.
  std::unique_ptr<Workspace> workspace = std::move(workspace_);
  if (!workspace) fail("this tape has been used");
  workspace->finish(result_gradients);
  std::vector<Tensor> given = arguments_;
  given.insert(given.end(), result_gradients.begin(), result_gradients.end());
  const std::size_t outputs = function_->function_.optimized_outputs().size();
  std::vector<Tensor> gradients = function_->outputs_of(*workspace, function_->results_, outputs, given);
  given.clear();
  function_->give_back(std::move(workspace), result_gradients);
  return gradients;
}

}  // namespace gyre::python
