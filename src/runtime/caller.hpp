#pragma once

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "gyre/runtime/function.hpp"
#include "runtime/backend.hpp"

namespace gyre {

/// For the few numbers of a tiny model, where a call of the C library would take longer than the copy.
inline void copy_few(void* to, const void* from, std::size_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes % 16 == 0 && bytes <= 256) {
    for (std::size_t i = 0; i < bytes; i += 16)
      std::memcpy(static_cast<std::byte*>(to) + i, static_cast<const std::byte*>(from) + i, 16);
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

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

  void run() { workspace_->run_in_place(inputs_); }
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
