#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "gyre/core/error.hpp"

namespace gyre {

enum class DType : std::uint8_t { float32, float64, int32, int64, boolean };
using enum DType;

std::string_view to_string(DType dtype);
std::size_t size_of(DType dtype);
constexpr bool is_floating(DType dtype) { return dtype == float32 || dtype == float64; }
constexpr bool is_integer(DType dtype) { return dtype == int32 || dtype == int64; }

template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int32_t> ||
                  std::same_as<T, std::int64_t> || std::same_as<T, bool>;

template <Element T>
constexpr DType dtype_of = std::same_as<T, float>          ? float32
                           : std::same_as<T, double>       ? float64
                           : std::same_as<T, std::int32_t> ? int32
                           : std::same_as<T, std::int64_t> ? int64
                                                           : boolean;

using Sizes = std::vector<std::int64_t>;

/// Row-major data. Copies are cheap and independent: they share memory until one asks for `mutable_values`.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;

  /// A scalar.
  template <Element T>
  Tensor(T value) : Tensor(zeros(dtype_of<T>, {})) {
    mutable_values<T>()[0] = value;
  }

  static Tensor zeros(DType dtype, Sizes shape);
  static Tensor full(DType dtype, Sizes shape, double value);

  template <Element T>
  static Tensor of(Sizes shape, const std::vector<T>& values) {
    Tensor result = for_values(dtype_of<T>, std::move(shape), values.size());
    T* out = result.mutable_values<T>().data();
    for (const T value : values) *out++ = value;
    return result;
  }

  /// A vector.
  template <Element T>
  static Tensor of(const std::vector<T>& values) {
    return of<T>({static_cast<std::int64_t>(values.size())}, values);
  }

  DType dtype() const { return dtype_; }
  const Sizes& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  std::int64_t size() const { return size_; }

  /// The elements, which must be of type T.
  template <Element T>
  std::span<const T> values() const {
    require(dtype_of<T>);
    return {reinterpret_cast<const T*>(data_.get()), static_cast<std::size_t>(size_)};
  }

  /// As `values`, for writing. The span is valid until this tensor is next copied.
  template <Element T>
  std::span<T> mutable_values() {
    require(dtype_of<T>);
    return {reinterpret_cast<T*>(mutable_bytes().data()), static_cast<std::size_t>(size_)};
  }

  std::span<const std::byte> bytes() const;
  std::span<std::byte> mutable_bytes();

  /// The only element, converted to T.
  template <Element T>
  T item() const {
    require_one_element();
    return dtype_ == dtype_of<T> ? values<T>()[0] : cast(dtype_of<T>).template values<T>()[0];
  }

  /// All elements, converted to T.
  template <Element T>
  std::vector<T> to_vector() const {
    const Tensor converted = cast(dtype_of<T>);
    const std::span<const T> all = converted.values<T>();
    return {all.begin(), all.end()};
  }

  Tensor cast(DType dtype) const;
  Tensor reshaped(Sizes shape) const;

 private:
  friend struct TensorStorage;

  static Tensor for_values(DType dtype, Sizes shape, std::size_t count);
  void require(DType dtype) const;
  void require_one_element() const;

  DType dtype_ = float32;
  Sizes shape_{0};
  std::int64_t size_ = 0;
  std::size_t capacity_ = 0;
  std::shared_ptr<std::byte> data_;
};

std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace gyre
