#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "gyre/runtime/function.hpp"

namespace gyre {

class Workspace;

/// Calls a function whose inputs have constant shapes, with a workspace of its own. After its first run it takes no
/// lock and allocates nothing, as long as nobody keeps a copy of its tensors.
class Caller {
 public:
  explicit Caller(const Function& function);
  Caller(Caller&& other) noexcept;
  Caller& operator=(Caller&& other) noexcept;
  ~Caller();

  /// Starts as zeros.
  Tensor& input(std::size_t index) { return inputs_[index]; }
  const Tensor& input(std::size_t index) const { return inputs_[index]; }
  /// After each run, copies an output to an input.
  void feed_back(std::size_t output, std::size_t input) { feedback_.emplace_back(output, input); }

  void run();
  /// Valid until the next run.
  const Tensor& output(std::size_t index) const;

 private:
  Function function_;
  std::unique_ptr<Workspace> workspace_;
  std::vector<Tensor> inputs_;
  std::vector<std::pair<std::size_t, std::size_t>> feedback_;
};

}  // namespace gyre
