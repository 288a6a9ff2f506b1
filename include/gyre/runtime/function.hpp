#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gyre/compile/passes.hpp"
#include "gyre/core/graph.hpp"
#include "gyre/runtime/device.hpp"

namespace gyre {

struct FunctionState;

struct CompileOptions {
  /// Applied all at once after each call.
  Updates updates{};
  Device device{};
  /// 0 means `default_threads()`. The same seed and thread count give the same bits.
  int threads = 0;
  Passes passes{};
  /// Runs op by op, and throws at the first NaN with the op, its layer, and the step of each loop around it.
  bool check_nan = false;
  /// Times every op, for `Function::profile`.
  bool profile = false;
};

/// As many as the process's affinity and its container's quota allow.
int default_threads();

struct ProfileEntry {
  /// The layer that built the op, if any.
  std::string layer;
  /// An op, a fused block, or a part of a loop, such as "loop rnn: inside: product".
  std::string op;
  std::int64_t calls = 0;
  double seconds = 0;
};

/// A compiled computation, for inputs of any size. It does not need its graph to live on. Without updates, it may be
/// called from many threads at once.
class Function {
 public:
  Function() = default;

  /// A scalar is converted to its input's type; any other tensor must have it.
  std::vector<Tensor> call(const std::vector<Tensor>& inputs) const;

  template <std::convertible_to<Tensor>... Inputs>
  std::vector<Tensor> operator()(const Inputs&... inputs) const {
    return call({Tensor(inputs)...});
  }

  /// The outputs and then the updates' values, after the passes. They belong to a graph that this function owns.
  const std::vector<Expr>& optimized_outputs() const;
  /// What runs, in order: fused blocks, and the work before, inside and after each loop's steps.
  std::string schedule() const;
  /// The time spent so far, longest first. Needs `CompileOptions::profile`.
  std::vector<ProfileEntry> profile() const;

 private:
  friend struct FunctionState;

  std::shared_ptr<FunctionState> state_;
};

Function compile(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs, const CompileOptions& options = {});

}  // namespace gyre
