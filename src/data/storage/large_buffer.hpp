#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "data/storage/cached_array.hpp"

namespace gyre {

/// The bytes of a `LargeVector`. They are in memory while the budget lasts (budget.hpp), and else in a mapped scratch
/// file that has no name; or they are an array of a cache, which is copied if it is written to.
class LargeBuffer {
 public:
  LargeBuffer() = default;
  explicit LargeBuffer(std::shared_ptr<const CachedArray> cached);
  LargeBuffer(const LargeBuffer& other);
  LargeBuffer(LargeBuffer&& other) noexcept { swap(other); }
  LargeBuffer& operator=(LargeBuffer other) noexcept {
    swap(other);
    return *this;
  }
  ~LargeBuffer();

  std::size_t size() const { return size_; }
  bool is_in_memory() const { return !is_scratch_ && !cached_; }

  const std::byte* read(std::size_t offset, std::size_t count) const {
    if (cached_) cached_->check(offset, count);
    return data_ + offset;
  }
  std::byte* write() {
    if (cached_) reallocate(size_);
    return data_;
  }

  void reserve(std::size_t bytes) {
    if (bytes > capacity_ && bytes > size_) reallocate(bytes);
  }
  /// New bytes are undefined.
  void resize(std::size_t bytes) {
    if (bytes > capacity_) grow(bytes);
    if (cached_) reallocate(size_);
    size_ = bytes;
  }

  /// The same wherever the bytes are. A cache knows it without reading them.
  std::uint32_t checksum() const;

 private:
  void swap(LargeBuffer& other) noexcept;
  void grow(std::size_t bytes);
  void reallocate(std::size_t capacity);
  /// Returns false if there is no such memory.
  bool move_to_memory(std::size_t capacity);
  /// Throws `Error` if the disk refuses.
  void move_to_scratch(std::size_t capacity);
  void take_place_of(LargeBuffer& empty);

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  /// 0 in a cache.
  std::size_t capacity_ = 0;
  bool is_scratch_ = false;
  /// A large scratch file stays open, to grow without a copy. A table may have more small ones than may be open.
  int file_ = -1;
  std::shared_ptr<const CachedArray> cached_;
};

}  // namespace gyre
