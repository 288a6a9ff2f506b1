#pragma once

#include <cstring>
#include <span>

#include "core/messages/message.hpp"

namespace gyre {

/// What interpreters need of a tensor in order to reuse its memory.
struct TensorStorage {
  /// Memory is aligned to this, and this much more can be read past its end.
  static constexpr std::size_t alignment = 64;

  /// Leaves the elements undefined. Allocates only if the memory is shared or too small.
  static void resize(Tensor& tensor, DType dtype, std::span<const std::int64_t> shape);
  /// Makes the first axis at least `rows` long, with zeros, doubling the memory when it runs out.
  static void grow(Tensor& tensor, std::int64_t rows);
  /// Shares the memory of `source` under another shape.
  static void view(Tensor& tensor, const Tensor& source, std::span<const std::int64_t> shape);
  /// Copies the elements, into the memory that `tensor` has if it can.
  static void assign(Tensor& tensor, const Tensor& source);
  /// Reads memory that stays the caller's, is aligned, and can be read past its end. It has no capacity, so nothing
  /// reuses it. The caller keeps the tensor, and with it sees by `is_sole_owner` that no copy is left.
  static Tensor borrow(DType dtype, const Sizes& shape, const void* memory);
  /// Exchanges the memory alone. Each needs a `resize` or a `view` before it is used.
  static void swap_memory(Tensor& a, Tensor& b) {
    a.data_.swap(b.data_);
    std::swap(a.capacity_, b.capacity_);
  }
  static void drop_memory(Tensor& tensor) {
    tensor.data_.reset();
    tensor.capacity_ = 0;
  }

  static bool is_sole_owner(const Tensor& tensor);
  static std::size_t capacity(const Tensor& tensor) { return tensor.capacity_; }
  static std::byte* data(const Tensor& tensor) { return tensor.data_.get(); }
};

/// The elements, unchecked. To write to them, the caller must be their sole owner.
template <class T>
T* elements(const Tensor& tensor) {
  return reinterpret_cast<T*>(TensorStorage::data(tensor));
}

inline void copy_bytes(void* to, const void* from, std::size_t count) {
  if (count > 0) std::memcpy(to, from, count);
}

inline void fill_with_zeros(Tensor& tensor) {
  for (std::byte& byte : tensor.mutable_bytes()) byte = std::byte{0};
}

/// Element `index` of an int32 or int64 tensor.
inline std::int64_t integer_at(const Tensor& tensor, std::int64_t index = 0) {
  if (tensor.dtype() == int64) return elements<std::int64_t>(tensor)[index];
  if (tensor.dtype() == int32) return elements<std::int32_t>(tensor)[index];
  fail("an index must be int32 or int64, not ", tensor.dtype());
}

/// The product of `sizes`. Throws for a negative size or an absurd total.
std::int64_t checked_count(std::span<const std::int64_t> sizes);

/// Converts every element into `to`, which has as many. Numbers beyond an integer type saturate, and NaN gives 0.
void convert_elements(const Tensor& from, Tensor& to);

/// Calls `action` with a zero of the C++ type of `dtype`. Without a default, the compiler asks for each new type.
template <class Action>
void with_type(DType dtype, const Action& action) {
  switch (dtype) {
    case float32:
      return action(0.0F);
    case float64:
      return action(0.0);
    case int32:
      return action(std::int32_t{0});
    case int64:
      return action(std::int64_t{0});
    case boolean:
      return action(false);
  }
}

template <class Action>
void with_floating_type(DType dtype, const Action& action) {
  if (dtype == float32) return action(0.0F);
  if (dtype == float64) return action(0.0);
  fail("this takes float32 or float64, not ", dtype);
}

}  // namespace gyre
