// The reference back end runs each op's reference kernel, with no passes. The other back ends are tested against it.
#include "core/graph/evaluate.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "runtime/backend.hpp"

namespace gyre {
namespace {

class ReferenceWorkspace : public Workspace {
 public:
  ReferenceWorkspace(const Program& program, bool check_nan) : program_(program), check_nan_(check_nan) {}

  void run(std::span<const Tensor> inputs) override {
    Bindings bindings;
    for (std::size_t i = 0; i < inputs.size(); ++i) bind_input(program_.inputs[i], inputs[i], bindings);
    results_ = evaluate(program_.results, std::move(bindings), check_nan_);
    const std::size_t outputs = results_.size() - program_.updated.size();
    for (std::size_t i = 0; i < program_.updated.size(); ++i) {
      VariableState::of(program_.updated[i]).store(results_[outputs + i]);
    }
  }

  const Tensor& output(std::size_t index) const override { return results_[index]; }

 private:
  const Program& program_;
  bool check_nan_;
  std::vector<Tensor> results_;
};

class ReferenceExecutable : public Executable {
 public:
  ReferenceExecutable(Program program, bool check_nan) : program_(std::move(program)), check_nan_(check_nan) {}

  const Program& program() const override { return program_; }

  std::string schedule() const override {
    std::string text;
    for (const Node* node : nodes_needed(program_.results, root_scope(program_.graph))) {
      if (!node->operands.empty()) text.append(node->op->name).push_back('\n');
    }
    return text;
  }

  std::unique_ptr<Workspace> make_workspace() const override {
    return std::make_unique<ReferenceWorkspace>(program_, check_nan_);
  }

 private:
  Program program_;
  bool check_nan_;
};

}  // namespace

std::unique_ptr<Executable> compile_for_reference(Program program, const CompileOptions& options) {
  return std::make_unique<ReferenceExecutable>(std::move(program), options.check_nan);
}

}  // namespace gyre
