#include "runtime/caller.hpp"

#include "core/graph/op.hpp"
#include "core/graph/tensor_storage.hpp"
#include "runtime/function_state.hpp"

namespace gyre {

Caller::Caller(const Function& function) : function_(function) {
  const Executable& executable = *FunctionState::of(function).executable;
  workspace_ = executable.make_workspace();
  for (const Expr& input : executable.program().inputs) {
    Sizes shape;
    for (const Dim& dim : input.shape()) shape.push_back(dim.value());
    inputs_.push_back(Tensor::zeros(input.dtype(), shape));
  }
}

Caller::Caller(Caller&& other) noexcept = default;
Caller& Caller::operator=(Caller&& other) noexcept = default;
Caller::~Caller() = default;

std::span<std::byte> Caller::input_bytes(std::size_t index) {
  return {TensorStorage::data(inputs_[index]), inputs_[index].bytes().size()};
}

void Caller::feed_back(std::size_t output, std::size_t input) {
  const Program& program = FunctionState::of(function_).executable->program();
  Expr source = program.results[output];
  if (type_of(source) != type_of(program.inputs[input]))
    fail("an output, ", source, ", cannot feed the input ", program.inputs[input]);
  while (source.node()->op->traits.view) source = source.node()->operands[0];
  const bool may_be_an_input = made_by(source, op::input) || made_by(source, op::loop);
  feedback_.push_back({&this->output(output), input_bytes(input),
                       std::vector<std::byte>(may_be_an_input ? input_bytes(input).size() : 0)});
}

void Caller::advance() {
  for (Feedback& link : feedback_) {
    if (!link.held.empty()) copy_bytes(link.held.data(), TensorStorage::data(*link.output), link.held.size());
  }
  for (const Feedback& link : feedback_)
    copy_few(link.input.data(), link.held.empty() ? TensorStorage::data(*link.output) : link.held.data(),
             link.input.size());
}

const Tensor& Caller::output(std::size_t index) const { return workspace_->output(index); }

}  // namespace gyre
