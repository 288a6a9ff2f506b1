#include "runtime/caller.hpp"

#include "core/tensor_storage.hpp"
#include "runtime/function_state.hpp"

namespace gyre {

Caller::Caller(const Function& function) : function_(function) {
  const Executable& executable = *Function::State::of(function).executable;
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

void Caller::run() {
  workspace_->run(inputs_);
  for (const auto& [from, to] : feedback_) TensorStorage::assign(inputs_[to], workspace_->output(from));
}

const Tensor& Caller::output(std::size_t index) const { return workspace_->output(index); }

}  // namespace gyre
