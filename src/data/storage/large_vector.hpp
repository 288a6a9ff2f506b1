#pragma once

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "data/storage/large_buffer.hpp"

namespace gyre {

/// A vector that may be larger than memory, for whatever has an element for each row, token or sample.
///
/// One that comes from a cache reads from the disk only what `operator[]` and `slice` are asked for, and only while it
/// is const. `data`, `begin` and `end` read all of it.
template <class T>
class LargeVector {
  static_assert(std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T>);

 public:
  using value_type = T;

  LargeVector() = default;
  explicit LargeVector(std::size_t count, const T& value = T()) { resize(count, value); }
  LargeVector(std::initializer_list<T> values) { append(values); }
  LargeVector(const std::vector<T>& values) { append(values); }
  template <std::forward_iterator Iterator>
  LargeVector(Iterator first, Iterator last) {
    append(std::ranges::subrange(first, last));
  }

  std::size_t size() const { return buffer_.size() / sizeof(T); }
  bool empty() const { return buffer_.size() == 0; }

  std::span<const T> slice(std::size_t first, std::size_t count) const {
    return {reinterpret_cast<const T*>(buffer_.read(first * sizeof(T), count * sizeof(T))), count};
  }
  const T& operator[](std::size_t index) const { return *slice(index, 1).data(); }
  const T& front() const { return (*this)[0]; }
  const T& back() const { return (*this)[size() - 1]; }
  const T* data() const { return slice(0, size()).data(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }

  T& operator[](std::size_t index) { return data()[index]; }
  T& back() { return data()[size() - 1]; }
  T* data() { return reinterpret_cast<T*>(buffer_.write()); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }

  void reserve(std::size_t count) { buffer_.reserve(count * sizeof(T)); }
  void resize(std::size_t count, T value = T()) {
    const std::size_t had = size();
    buffer_.resize(count * sizeof(T));
    if (count > had) std::uninitialized_fill_n(data() + had, count - had, value);
  }
  void clear() { buffer_ = {}; }
  void push_back(T value) { std::construct_at(extend(1), value); }
  /// `values` may not be part of this vector.
  template <std::ranges::forward_range Range>
  void append(const Range& values) {
    std::uninitialized_copy(std::ranges::begin(values), std::ranges::end(values),
                            extend(static_cast<std::size_t>(std::ranges::distance(values))));
  }
  /// Adds elements that are yet to be written, and returns the first.
  T* extend(std::size_t count) {
    buffer_.resize(buffer_.size() + count * sizeof(T));
    return end() - count;
  }

  const LargeBuffer& buffer() const { return buffer_; }
  LargeBuffer& buffer() { return buffer_; }

 private:
  LargeBuffer buffer_;
};

/// Of the contents of several vectors, going on from `before`.
template <class... T>
std::uint32_t checksum_of(std::uint32_t before, const LargeVector<T>&... vectors) {
  const std::initializer_list<std::uint32_t> each{vectors.buffer().checksum()...};
  return checksum_of(std::as_bytes(std::span(each)), before);
}

}  // namespace gyre
