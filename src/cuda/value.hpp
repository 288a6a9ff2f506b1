#pragma once

#include <optional>

#include "core/graph/tensor_storage.hpp"
#include "cuda/device/memory.hpp"

namespace gyre::cuda {

/// A row-major tensor on the GPU, on the host, or on both. Copies share their memory.
struct Value {
  static Value of(Tensor tensor) { return {tensor.dtype(), tensor.shape(), nullptr, 0, std::move(tensor)}; }

  std::int64_t count() const { return checked_count(shape); }
  std::int64_t bytes() const { return count() * static_cast<std::int64_t>(size_of(dtype)); }
  /// 0 if it is empty or only on the host.
  Address address() const { return memory ? memory->address + offset : 0; }

  DType dtype = float32;
  Sizes shape;
  Memory memory;
  /// In bytes.
  std::int64_t offset = 0;
  std::optional<Tensor> host;
};

}  // namespace gyre::cuda
