// `compile` copies the graph into a `Program`, and has a back end make an `Executable` of it. A call borrows an idle
// `Workspace` for its memory, so threads can call one function at once.
#include "gyre/runtime/function.hpp"

#include <algorithm>

#include "compile/expand_int8.hpp"
#include "core/messages/message.hpp"
#include "runtime/cuda_module.hpp"
#include "runtime/function_state.hpp"

namespace gyre {

FunctionState& FunctionState::of(const Function& function) {
  if (!function.state_) fail("a Function is empty; make it with compile");
  return *function.state_;
}

Function FunctionState::handle(std::shared_ptr<FunctionState> state) {
  Function function;
  function.state_ = std::move(state);
  return function;
}

std::vector<Tensor> Function::call(const std::vector<Tensor>& inputs) const {
  return call_and_prepare(*this, inputs, {});
}

std::vector<Tensor> call_and_prepare(const Function& function, const std::vector<Tensor>& inputs,
                                     const NextInputs& next) {
  FunctionState& state = FunctionState::of(function);
  const Program& program = state.executable->program();
  if (inputs.size() != program.inputs.size()) {
    fail("the function takes ", program.inputs.size(), " inputs, but was given ", inputs.size());
  }
  std::unique_lock update_lock(state.update_mutex, std::defer_lock);
  if (!program.updated.empty()) update_lock.lock();

  std::unique_ptr<Workspace> workspace;
  if (const std::scoped_lock lock(state.mutex); !state.idle.empty()) {
    workspace = std::move(state.idle.back());
    state.idle.pop_back();
  }
  if (!workspace) workspace = state.executable->make_workspace();
  // If this throws, the workspace is dropped with whatever it held.
  workspace->run_ahead(inputs, next);
  std::vector<Tensor> outputs(program.results.size() - program.updated.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = workspace->output(i);

  const std::scoped_lock lock(state.mutex);
  state.idle.push_back(std::move(workspace));
  return outputs;
}

const std::vector<Expr>& Function::optimized_outputs() const {
  return FunctionState::of(*this).executable->program().results;
}

std::string Function::schedule() const { return FunctionState::of(*this).executable->schedule(); }

std::vector<ProfileEntry> Function::profile() const {
  FunctionState& state = FunctionState::of(*this);
  if (!state.profiles) fail("the function keeps no profile; compile it with the option `profile`");
  const std::scoped_lock lock(state.mutex);
  std::vector<ProfileEntry> entries;
  for (const std::unique_ptr<Workspace>& workspace : state.idle) {
    for (const ProfileEntry& entry : workspace->profile()) {
      const auto known = std::ranges::find_if(
          entries, [&](const ProfileEntry& other) { return other.layer == entry.layer && other.op == entry.op; });
      if (known == entries.end()) {
        entries.push_back(entry);
      } else {
        known->calls += entry.calls;
        known->seconds += entry.seconds;
      }
    }
  }
  std::ranges::stable_sort(entries, std::greater(), &ProfileEntry::seconds);
  return entries;
}

Estimate estimate_of_last_call(const Function& function) {
  FunctionState& state = FunctionState::of(function);
  const std::scoped_lock lock(state.mutex);
  return state.idle.empty() ? Estimate() : state.idle.back()->estimate();
}

Function compile(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs, const CompileOptions& options) {
  constexpr int max_threads = 1024;
  if (options.threads < 0 || options.threads > max_threads) {
    fail("compile: threads is ", options.threads, ", but must be from 1 to ", max_threads, ", or 0 for the default");
  }
  auto state = std::make_shared<FunctionState>();
  state->profiles = options.profile;
  const Device& device = options.device;
  const bool on_gpu = device.kind == Device::Kind::cuda;
  if (!on_gpu && (device.index != 0 || device.tf32)) fail("compile: only a GPU has an `index` and `tf32`");
  if (device.blas && device.kind != Device::Kind::cpu) fail("compile: only the CPU has `blas`");
  if (on_gpu && options.check_nan) fail("compile: `check_nan` runs op by op on the CPU, and so excludes a GPU");
  const bool op_by_op = device == Device::reference() || options.check_nan;
  if (op_by_op && options.profile)
    fail("compile: `profile` times optimised work, and so excludes `check_nan` and the reference back end");
  Program program = extract_program(inputs, outputs, options.updates);
  if (on_gpu) program = expand_int8_products(std::move(program));
  const auto backend = on_gpu ? cuda_module().compile : op_by_op ? compile_for_reference : compile_for_cpu;
  state->executable = backend(std::move(program), options);
  return FunctionState::handle(std::move(state));
}

}  // namespace gyre
