#pragma once

#include "core/ops/walk.hpp"
#include "cuda/device/gpu.hpp"

// Kernels over whole tensors of any type. Sizes are arguments, so each is compiled once for all functions.
namespace gyre::cuda {

inline Launch one_thread_each(Kernel kernel, std::int64_t count) {
  return {kernel, divide_up(count, Launch().threads)};
}

struct Strided {
  DType dtype;
  Address address;
  /// In elements.
  Strides strides{};

  Strided from(std::int64_t element) const {
    return {dtype, address + element * static_cast<std::int64_t>(size_of(dtype)), strides};
  }
};

/// Whether device code has a function for the elementwise op.
bool has_device_function(const Op& op);

/// Sets each element to `expression`: device code of `position`, and of `a`, `b` and `c` for the operands.
void map_elements(Gpu& gpu, std::string_view expression, std::span<const std::int64_t> shape, const Strided& result,
                  const std::vector<Strided>& operands = {});
void copy_elements(Gpu& gpu, DType dtype, Address to, Address from, std::int64_t count);
void zero_elements(Gpu& gpu, DType dtype, Address to, std::int64_t count);

/// A sum or maximum over the middle axis of [outer, count, inner].
struct Reduction {
  DType dtype = float32;
  bool is_max = false;
  std::int64_t outer = 1, count = 0, inner = 1;
  Address result = 0;
  /// With the stride of the middle axis.
  Address terms = 0;
  std::int64_t term_stride = 0;
  /// Whether to go on from what `result` holds.
  bool adds = false;
};
void reduce(Gpu& gpu, const Reduction& reduction);

/// Sizes may be 0.
void multiply(Gpu& gpu, const Product& product);

}  // namespace gyre::cuda
