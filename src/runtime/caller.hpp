#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "gyre/runtime/function.hpp"

namespace gyre {

class Workspace;

/// Calls a function whose inputs have constant shapes, with a workspace of its own. After its first run it takes no
/// lock and allocates nothing. Its tensors are overwritten in place, so copy their elements and not them.
class Caller {
 public:
  explicit Caller(const Function& function);
  Caller(Caller&& other) noexcept;
  Caller& operator=(Caller&& other) noexcept;
  ~Caller();

  const Tensor& input(std::size_t index) const { return inputs_[index]; }
  /// The memory of an input, which starts as zeros and never moves.
  std::span<std::byte> input_bytes(std::size_t index);
  /// Makes `advance` copy an output to an input of the same type and shape.
  void feed_back(std::size_t output, std::size_t input);

  void run();
  /// Feeds the outputs back. Read the others first, as one may be the very memory of an input.
  void advance();
  /// Valid until the next run, and until an input is written.
  const Tensor& output(std::size_t index) const;

 private:
  Function function_;
  std::unique_ptr<Workspace> workspace_;
  std::vector<Tensor> inputs_;
  struct Feedback {
    const Tensor* output;
    std::span<std::byte> input;
    /// An output may be the very memory of another input, and then waits here until all are read.
    std::vector<std::byte> held;
  };
  std::vector<Feedback> feedback_;
};

}  // namespace gyre
