#include "data/storage/cached_array.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

std::uint32_t checksum_of_block(std::span<const std::byte> bytes, std::size_t block) {
  const std::span<const std::byte> rest = bytes.subspan(block * CachedArray::block_bytes);
  return checksum_of(rest.first(std::min(rest.size(), CachedArray::block_bytes)));
}

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const int file = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  struct stat status{};
  const std::size_t size = ::fstat(file, &status) == 0 ? static_cast<std::size_t>(status.st_size) : 0;
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  ::close(file);
  if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), size};
  modified_ = status.st_mtime;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

CachedArray::CachedArray(std::shared_ptr<const MappedFile> file, std::size_t offset, std::size_t size,
                         std::uint32_t checksum)
    : file_(std::move(file)),
      bytes_(file_->bytes().subspan(offset, size)),
      checksum_(checksum),
      checked_((blocks_in(size) + 7) / 8) {}

bool CachedArray::is_intact(std::size_t offset, std::size_t count) const {
  const std::byte* checksums = bytes_.data() + blocks_in(bytes_.size()) * block_bytes;
  for (std::size_t block = offset / block_bytes; count > 0 && block < blocks_in(offset + count); ++block) {
    std::atomic<std::uint8_t>& bits = checked_[block / 8];
    const auto bit = static_cast<std::uint8_t>(1U << (block % 8));
    if ((bits.load(std::memory_order_relaxed) & bit) != 0) continue;
    std::uint32_t expected = 0;
    std::memcpy(&expected, checksums + block * sizeof expected, sizeof expected);
    if (checksum_of_block(bytes_, block) != expected) return false;
    bits.fetch_or(bit, std::memory_order_relaxed);
  }
  if (count == bytes_.size()) all_checked_ = true;
  return true;
}

void CachedArray::refuse() const {
  const bool removed = ::unlink(file_->path().c_str()) == 0 || errno == ENOENT;
  fail(file_->path(), ": this cache of the data is damaged", removed ? ", and was removed; " : "; remove it, and ",
       "run the command again to make it anew (training goes on with --resume)");
}

std::uint32_t checksum_of(std::span<const std::byte> bytes, std::uint32_t before) {
  // Given no bytes, zlib would start anew.
  if (bytes.empty()) return before;
  return static_cast<std::uint32_t>(crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::vector<std::uint32_t> block_checksums(std::span<const std::byte> bytes) {
  std::vector<std::uint32_t> checksums(CachedArray::blocks_in(bytes.size()));
  for (std::size_t block = 0; block < checksums.size(); ++block) checksums[block] = checksum_of_block(bytes, block);
  return checksums;
}

}  // namespace gyre
