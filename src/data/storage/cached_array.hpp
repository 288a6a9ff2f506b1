#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace gyre {

/// A file that is mapped for reading.
class MappedFile {
 public:
  /// Has no bytes if the file cannot be read.
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  /// In seconds since 1970.
  std::int64_t modified() const { return modified_; }

 private:
  std::string path_;
  std::span<std::byte> bytes_;
  std::int64_t modified_ = 0;
};

/// An array in a cache file. Each block is checked when it is first read, so that start-up need not read them all.
class CachedArray {
 public:
  static constexpr std::size_t block_bytes = 4096;
  static constexpr std::size_t blocks_in(std::size_t bytes) { return (bytes + block_bytes - 1) / block_bytes; }

  /// The `size` bytes at `offset` are followed by zeros to the end of a block, and by a checksum for each block.
  CachedArray(std::shared_ptr<const MappedFile> file, std::size_t offset, std::size_t size, std::uint32_t checksum);

  /// Not checked.
  std::span<const std::byte> bytes() const { return bytes_; }
  /// That of its blocks' checksums.
  std::uint32_t checksum() const { return checksum_; }

  bool is_intact(std::size_t offset, std::size_t count) const;
  /// Unless these bytes are intact, removes the file and throws.
  void check(std::size_t offset, std::size_t count) const {
    if (!all_checked_.load(std::memory_order_relaxed) && !is_intact(offset, count)) refuse();
  }

 private:
  [[noreturn]] void refuse() const;

  std::shared_ptr<const MappedFile> file_;
  std::span<const std::byte> bytes_;
  std::uint32_t checksum_;
  /// A bit for each block.
  mutable std::vector<std::atomic<std::uint8_t>> checked_;
  mutable std::atomic<bool> all_checked_ = false;
};

/// CRC-32, going on from that of the bytes `before`.
std::uint32_t checksum_of(std::span<const std::byte> bytes, std::uint32_t before = 0);

/// One for each block.
std::vector<std::uint32_t> block_checksums(std::span<const std::byte> bytes);

}  // namespace gyre
