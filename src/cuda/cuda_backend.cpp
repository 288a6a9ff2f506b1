// The CUDA back end runs the same schedule as the CPU's. A call uploads the inputs, has a `ScheduleRunner` queue the
// kernels, queues the updates and the downloads, prefetches the next call's inputs, and only then waits for the GPU.
#include "core/graph/evaluate.hpp"
#include "core/graph/op.hpp"
#include "cuda/device/driver.hpp"
#include "cuda/input_buffer.hpp"
#include "cuda/nodes.hpp"
#include "cuda/schedule_runner.hpp"
#include "cuda/variables.hpp"
#include "runtime/backend.hpp"
#include "runtime/cuda_module.hpp"

namespace gyre::cuda {
namespace {

class CudaWorkspace : public Workspace {
 public:
  CudaWorkspace(const Program& program, const std::vector<ScheduleItem>& items, FunctionContext& context)
      : program_(program),
        items_(items),
        gpu_(context.gpu),
        execution_(context),
        runner_(execution_),
        input_buffers_(program.inputs.size()) {}

  void run(std::span<const Tensor> inputs) override { run_ahead(inputs, {}); }

  void run_in_place(std::span<const Tensor> inputs) override {
    input_buffers_.assign(input_buffers_.size(), {});
    run(inputs);
  }

  void run_ahead(std::span<const Tensor> inputs, const NextInputs& next) override {
    Bindings bindings;
    for (std::size_t i = 0; i < inputs.size(); ++i) bind_input(program_.inputs[i], inputs[i], bindings);
    for (const ScheduleItem& item : items_) {
      if (item.node == nullptr || item.node->op != &op::variable) continue;
      VariableState& variable = VariableState::of(item.node->attributes.variable);
      if (!variable.blank && !variable.is_random_state)
        execution_.set(item.node->output(), resident_value(gpu_, variable));
    }
    Commit commit(gpu_, program_.updated);
    {
      const Gpu::Lock gpu_lock(gpu_);
      try {
        compute(bindings, commit, next);
      } catch (...) {
        execution_.abandon_call();
        throw;
      }
    }
    commit.publish();
  }

  const Tensor& output(std::size_t index) const override { return outputs_[index]; }
  std::vector<ProfileEntry> profile() const override { return execution_.profile(); }

 private:
  void compute(const Bindings& bindings, Commit& commit, const NextInputs& next) {
    gpu_.queue().uses_graphs = !execution_.context.switches.no_graphs;
    gpu_.pool().is_exact = execution_.context.switches.exact_memory;
    if (gpu_.pool().is_exact) {
      gpu_.queue().wait();
      gpu_.pool().trim();
    }
    execution_.start_call();
    for (const auto& [x, tensor] : bindings) execution_.set(x, Value::of(tensor));
    for (std::size_t i = 0; i < input_buffers_.size(); ++i)
      execution_.set(program_.inputs[i], input_buffers_[i].receive(gpu_, bindings.at(program_.inputs[i])));
    runner_.run(items_);

    std::vector<Value> results;
    for (const Expr& x : program_.results) results.push_back(execution_[x]);
    execution_.release_all();
    outputs_.resize(results.size() - program_.updated.size());
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (results[i].host) {
        outputs_[i] = *results[i].host;
      } else {
        TensorStorage::resize(outputs_[i], results[i].dtype, results[i].shape);
      }
    }
    commit.queue(execution_, results);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (!results[i].host) execution_.collect(results[i], outputs_[i]);
    }
    gpu_.queue().flush();
    const std::vector<Tensor> early = next ? next() : std::vector<Tensor>();
    for (std::size_t i = 0; i < early.size(); ++i) input_buffers_.at(i).prefetch(gpu_, early[i]);
    execution_.wait();
  }

  const Program& program_;
  const std::vector<ScheduleItem>& items_;
  Gpu& gpu_;
  Execution execution_;
  ScheduleRunner runner_;
  std::vector<InputBuffer> input_buffers_;
  std::vector<Tensor> outputs_;
};

class CudaExecutable : public Executable {
 public:
  CudaExecutable(Program program, const CompileOptions& options)
      : context_{Gpu::numbered(options.device.index), options.device.tf32, options.profile,
                 Switches::from_environment()},
        program_(optimise(std::move(program), options.passes, {})),
        items_(make_schedule(program_, program_.results, options.passes, {})) {
    require_kernels(program_.results, root_scope(program_.graph));
  }

  const Program& program() const override { return program_; }
  std::string schedule() const override { return describe(items_); }
  std::unique_ptr<Workspace> make_workspace() const override {
    return std::make_unique<CudaWorkspace>(program_, items_, context_);
  }

 private:
  mutable FunctionContext context_;
  Program program_;
  std::vector<ScheduleItem> items_;
};

}  // namespace
}  // namespace gyre::cuda

extern "C" const gyre::CudaModule* gyre_cuda_module() {
  using namespace gyre;
  static const CudaModule module{&op::loop, cuda::gpu_count,
                                 [](int index) { return cuda::Gpu::numbered(index).properties().name; },
                                 [](Program program, const CompileOptions& options) -> std::unique_ptr<Executable> {
                                   return std::make_unique<cuda::CudaExecutable>(std::move(program), options);
                                 }};
  return &module;
}
