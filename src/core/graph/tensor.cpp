#include "gyre/core/tensor.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <new>
#include <ostream>

#include "core/graph/tensor_storage.hpp"

namespace gyre {
namespace {

/// Streaming through small pages costs a miss in the address cache every few rows.
void advise_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (std::align(huge_page, huge_page, memory, bytes) != nullptr)
    madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  static constexpr std::align_val_t alignment{TensorStorage::alignment};
  void* memory = ::operator new(bytes + TensorStorage::alignment, alignment, std::nothrow);
  if (memory == nullptr) fail("out of memory for a tensor of ", bytes, " bytes; use a smaller batch, length or model");
  advise_huge_pages(memory, bytes);
  return {static_cast<std::byte*>(memory), [](std::byte* data) { ::operator delete(data, alignment); }};
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_same_v<From, bool>) {
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_floating_point_v<From> || sizeof(From) > sizeof(To)) {
      if (value >= static_cast<From>(Limits::max())) return Limits::max();
      if (value <= static_cast<From>(Limits::min())) return Limits::min();
      if (!(value < static_cast<From>(Limits::max()))) return 0;
    }
  }
  return static_cast<To>(value);
}

}  // namespace

std::string_view to_string(DType dtype) {
  constexpr std::string_view names[] = {"float32", "float64", "int32", "int64", "bool"};
  return names[static_cast<int>(dtype)];
}

std::size_t size_of(DType dtype) {
  constexpr std::size_t sizes[] = {4, 8, 4, 8, 1};
  return sizes[static_cast<int>(dtype)];
}

std::int64_t checked_count(std::span<const std::int64_t> sizes) {
  constexpr std::int64_t limit = std::int64_t{1} << 48;
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail("the shape ", Sizes(sizes.begin(), sizes.end()), " has a negative size");
    if (__builtin_mul_overflow(count, size, &count) || count > limit) {
      fail("the shape ", Sizes(sizes.begin(), sizes.end()), " is too large");
    }
  }
  return count;
}

void convert_elements(const Tensor& from, Tensor& to) {
  with_type(from.dtype(), [&]<class From>(From) {
    with_type(to.dtype(), [&]<class To>(To) {
      std::transform(elements<From>(from), elements<From>(from) + from.size(), elements<To>(to), convert<To, From>);
    });
  });
}

bool TensorStorage::is_sole_owner(const Tensor& tensor) {
  if (tensor.data_.use_count() != 1) return false;
  // Orders our writes after the reads of a thread that has just let go of the memory.
  std::atomic_thread_fence(std::memory_order_acquire);
  return true;
}

void TensorStorage::resize(Tensor& tensor, DType dtype, std::span<const std::int64_t> shape) {
  const std::int64_t count = checked_count(shape);
  const std::size_t bytes = static_cast<std::size_t>(count) * size_of(dtype);
  if (bytes > tensor.capacity_ || !is_sole_owner(tensor)) {
    drop_memory(tensor);
    tensor.data_ = allocate(bytes);
    tensor.capacity_ = bytes;
  }
  tensor.dtype_ = dtype;
  tensor.size_ = count;
  if (shape.data() != tensor.shape_.data()) tensor.shape_.assign(shape.begin(), shape.end());
}

void TensorStorage::grow(Tensor& tensor, std::int64_t rows) {
  const std::size_t used = tensor.bytes().size();
  tensor.shape_[0] = std::max(tensor.shape_[0], rows);
  tensor.size_ = checked_count(tensor.shape_);
  const std::size_t needed = tensor.bytes().size();
  if (needed > tensor.capacity_ || !is_sole_owner(tensor)) {
    const std::size_t capacity = needed > used ? std::max(needed, 2 * used) : needed;
    std::shared_ptr<std::byte> data = allocate(capacity);
    copy_bytes(data.get(), tensor.data_.get(), used);
    tensor.data_ = std::move(data);
    tensor.capacity_ = capacity;
  }
  std::fill(tensor.data_.get() + used, tensor.data_.get() + needed, std::byte{0});
}

void TensorStorage::view(Tensor& tensor, const Tensor& source, std::span<const std::int64_t> shape) {
  if (checked_count(shape) != source.size_) {
    fail("reshape: ", source, " cannot take the shape ", Sizes(shape.begin(), shape.end()));
  }
  tensor.dtype_ = source.dtype_;
  tensor.size_ = source.size_;
  tensor.capacity_ = source.capacity_;
  tensor.data_ = source.data_;
  tensor.shape_.assign(shape.begin(), shape.end());
}

void TensorStorage::assign(Tensor& tensor, const Tensor& source) {
  resize(tensor, source.dtype_, source.shape_);
  copy_bytes(tensor.data_.get(), source.data_.get(), source.bytes().size());
}

Tensor TensorStorage::borrow(DType dtype, const Sizes& shape, const void* memory) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.size_ = checked_count(shape);
  tensor.data_ = {static_cast<std::byte*>(const_cast<void*>(memory)), [](std::byte*) {}};
  return tensor;
}

Tensor Tensor::zeros(DType dtype, Sizes shape) {
  Tensor result;
  result.shape_ = std::move(shape);
  TensorStorage::resize(result, dtype, result.shape_);
  fill_with_zeros(result);
  return result;
}

Tensor Tensor::full(DType dtype, Sizes shape, double value) {
  Tensor result = zeros(dtype, std::move(shape));
  with_type(dtype, [&]<class T>(T) { std::fill_n(elements<T>(result), result.size_, convert<T>(value)); });
  return result;
}

Tensor Tensor::for_values(DType dtype, Sizes shape, std::size_t count) {
  if (static_cast<std::size_t>(checked_count(shape)) != count) {
    fail("a tensor of shape ", shape, " needs ", checked_count(shape), " values, but got ", count);
  }
  return zeros(dtype, std::move(shape));
}

std::span<const std::byte> Tensor::bytes() const {
  return {data_.get(), static_cast<std::size_t>(size_) * size_of(dtype_)};
}

std::span<std::byte> Tensor::mutable_bytes() {
  const std::size_t count = bytes().size();
  if (!TensorStorage::is_sole_owner(*this)) {
    std::shared_ptr<std::byte> data = allocate(count);
    copy_bytes(data.get(), data_.get(), count);
    data_ = std::move(data);
    capacity_ = count;
  }
  return {data_.get(), count};
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result;
  TensorStorage::resize(result, dtype, shape_);
  convert_elements(*this, result);
  return result;
}

Tensor Tensor::reshaped(Sizes shape) const {
  Tensor result;
  result.shape_ = std::move(shape);
  TensorStorage::view(result, *this, Sizes(result.shape_));
  return result;
}

void Tensor::require(DType dtype) const {
  if (dtype != dtype_) fail("the tensor is ", *this, ", not ", dtype, "; convert it with cast or to_vector");
}

void Tensor::require_one_element() const {
  if (size_ != 1) fail("item needs a tensor of one element, but this is ", *this);
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  constexpr std::int64_t most_shown = 32;
  out << message(tensor) << " {";
  with_type(tensor.dtype(), [&]<class T>(T) {
    for (std::int64_t i = 0; i < std::min(tensor.size(), most_shown); ++i) {
      out << (i > 0 ? ", " : "") << elements<T>(tensor)[i];
    }
  });
  return out << (tensor.size() > most_shown ? ", ...}" : "}");
}

}  // namespace gyre
