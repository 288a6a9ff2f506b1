#pragma once

#include "core/graph/graph_state.hpp"
#include "cuda/execution.hpp"

// A variable stays on the GPU from its first use there, and comes back only when the host asks for its value.
namespace gyre::cuda {

/// The variable's value on this GPU, to which it is copied if need be. Call it without a `Gpu::Lock`.
Value resident_value(Gpu& gpu, VariableState& variable);

/// A call's updates. They are written over the old values, so that addresses stay the same from call to call.
class Commit {
 public:
  /// Call it without a `Gpu::Lock`.
  Commit(Gpu& gpu, const std::vector<Variable>& variables);

  /// Queues the writing of the last of `results`, one for each variable; a fault of the call prevents it. Any result
  /// that lies in memory about to be written is moved out of it first.
  void queue(Execution& execution, std::vector<Value>& results);
  /// When the call has succeeded, and its `Gpu::Lock` is released.
  void publish();

 private:
  struct Target {
    VariableState* variable;
    Value value;
  };

  Gpu& gpu_;
  std::vector<Target> targets_;
};

}  // namespace gyre::cuda
