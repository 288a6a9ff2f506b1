#pragma once

#include "cuda/device/gpu.hpp"
#include "cuda/value.hpp"

namespace gyre::cuda {

/// The GPU's copy of one input. It is double-buffered, so that the next call's can be uploaded while this one's is in
/// use.
class InputBuffer {
 public:
  /// Copies the tensor to the GPU, unless that very tensor is there.
  Value receive(Gpu& gpu, const Tensor& tensor);
  /// While a call is running. Does nothing if the GPU has no room to spare.
  void prefetch(Gpu& gpu, const Tensor& tensor);

 private:
  struct Slot {
    bool holds(const Tensor& other) const;
    bool has_room_for(const Tensor& other) const { return memory && memory->bytes >= std::ssize(other.bytes()); }

    Memory memory;
    /// While this shares its elements, their owner's writes go to a copy.
    Tensor tensor;
  };

  Slot current_;
  Slot next_;
};

}  // namespace gyre::cuda
