#pragma once

#include "cuda/device/gpu.hpp"
#include "cuda/value.hpp"

namespace gyre::cuda {

/// Where one input arrives. It has two places, so that the next call's can be copied while this one's is in use.
class Inbox {
 public:
  /// Copies the tensor to the GPU, unless that very tensor is there.
  Value receive(Gpu& gpu, const Tensor& tensor);
  /// While a call is running. Does nothing if the GPU has no room to spare.
  void receive_early(Gpu& gpu, const Tensor& tensor);

 private:
  struct Place {
    bool holds(const Tensor& other) const;
    bool has_room_for(const Tensor& other) const { return memory && memory->bytes >= std::ssize(other.bytes()); }

    Memory memory;
    /// While this shares its elements, their owner's writes go to a copy.
    Tensor tensor;
  };

  Place present_;
  Place next_;
};

}  // namespace gyre::cuda
