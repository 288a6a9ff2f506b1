#include "core/graph/evaluate.hpp"
#include "core/graph/op.hpp"
#include "cuda/device/driver.hpp"
#include "cuda/inbox.hpp"
#include "cuda/nodes.hpp"
#include "cuda/steps.hpp"
#include "cuda/variables.hpp"
#include "runtime/backend.hpp"
#include "runtime/cuda_module.hpp"

namespace gyre::cuda {
namespace {

class CudaWorkspace : public Workspace {
 public:
  CudaWorkspace(const Program& program, const std::vector<Step>& steps, Setting& setting)
      : program_(program),
        steps_(steps),
        gpu_(setting.gpu),
        execution_(setting),
        runner_(execution_),
        inboxes_(program.inputs.size()) {}

  void run(std::span<const Tensor> inputs) override { run_ahead(inputs, {}); }

  void run_in_place(std::span<const Tensor> inputs) override {
    inboxes_.assign(inboxes_.size(), {});
    run(inputs);
  }

  void run_ahead(std::span<const Tensor> inputs, const NextInputs& next) override {
    Bindings bindings;
    for (std::size_t i = 0; i < inputs.size(); ++i) bind_input(program_.inputs[i], inputs[i], bindings);
    for (const Step& step : steps_) {
      if (step.node == nullptr || step.node->op != &op::variable) continue;
      VariableState& variable = VariableState::of(step.node->attributes.variable);
      if (!variable.blank && !variable.is_random_state)
        execution_.set(step.node->output(), resident_value(gpu_, variable));
    }
    Commit commit(gpu_, program_.updated);
    {
      const Gpu::Turn turn(gpu_);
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
    gpu_.queue().uses_graphs = !execution_.setting.switches.no_graphs;
    gpu_.pool().is_exact = execution_.setting.switches.exact_memory;
    if (gpu_.pool().is_exact) {
      gpu_.queue().wait();
      gpu_.pool().trim();
    }
    execution_.start_call();
    for (const auto& [x, tensor] : bindings) execution_.set(x, Value::of(tensor));
    for (std::size_t i = 0; i < inboxes_.size(); ++i)
      execution_.set(program_.inputs[i], inboxes_[i].receive(gpu_, bindings.at(program_.inputs[i])));
    runner_.run(steps_);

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
    for (std::size_t i = 0; i < early.size(); ++i) inboxes_.at(i).receive_early(gpu_, early[i]);
    execution_.wait();
  }

  const Program& program_;
  const std::vector<Step>& steps_;
  Gpu& gpu_;
  Execution execution_;
  StepRunner runner_;
  std::vector<Inbox> inboxes_;
  std::vector<Tensor> outputs_;
};

class CudaExecutable : public Executable {
 public:
  CudaExecutable(Program program, const CompileOptions& options)
      : setting_{Gpu::numbered(options.device.index), options.device.tf32, options.profile,
                 Switches::from_environment()},
        program_(optimise(std::move(program), options.passes)),
        steps_(make_schedule(program_, program_.results, options.passes)) {
    require_kernels(program_.results, root_scope(program_.graph));
  }

  const Program& program() const override { return program_; }
  std::string schedule() const override { return describe(steps_); }
  std::unique_ptr<Workspace> make_workspace() const override {
    return std::make_unique<CudaWorkspace>(program_, steps_, setting_);
  }

 private:
  mutable Setting setting_;
  Program program_;
  std::vector<Step> steps_;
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
