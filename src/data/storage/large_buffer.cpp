#include "data/storage/large_buffer.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <system_error>

#include "core/messages/message.hpp"
#include "data/storage/budget.hpp"

namespace gyre {
namespace {

constexpr std::size_t least_scratch_bytes = 4096;
constexpr std::size_t least_open_bytes = std::size_t{64} << 20;

/// Of all buffers.
std::atomic<std::size_t> bytes_in_memory = 0;

[[noreturn]] void refuse_scratch(int error) {
  fail(data_cache_folder(), ": cannot be written: ", std::generic_category().message(error));
}

/// It has no name, so it is gone when the process is, however that ends.
int open_scratch_file() {
  std::string path = make_data_cache_folder() + "/scratch-XXXXXX";
  const int file = ::mkostemp(path.data(), O_CLOEXEC);
  if (file < 0) refuse_scratch(errno);
  ::unlink(path.c_str());
  return file;
}

std::byte* map_scratch_file(int file, std::size_t had, std::size_t bytes) {
  // A write to a page for which the disk has no room would kill the process, so the room is taken first.
  int error = EINTR;
  while (error == EINTR) error = ::posix_fallocate(file, static_cast<off_t>(had), static_cast<off_t>(bytes - had));
  if (error != 0) refuse_scratch(error);
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(start);
}

}  // namespace

LargeBuffer::LargeBuffer(std::shared_ptr<const CachedArray> cached)
    : data_(const_cast<std::byte*>(cached->bytes().data())),
      size_(cached->bytes().size()),
      cached_(std::move(cached)) {}

LargeBuffer::LargeBuffer(const LargeBuffer& other) {
  if (other.cached_) {
    *this = LargeBuffer(other.cached_);
    return;
  }
  resize(other.size_);
  std::copy_n(other.data_, size_, data_);
}

LargeBuffer::~LargeBuffer() {
  if (file_ >= 0) ::close(file_);
  if (is_scratch_) ::munmap(data_, capacity_);
  if (!is_in_memory()) return;
  std::free(data_);
  bytes_in_memory -= capacity_;
}

void LargeBuffer::swap(LargeBuffer& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
  std::swap(is_scratch_, other.is_scratch_);
  std::swap(file_, other.file_);
  cached_.swap(other.cached_);
}

void LargeBuffer::grow(std::size_t bytes) {
  // A large one grows without a copy, so small steps cost little, and waste less.
  reallocate(std::max(bytes, size_ + (size_ < least_open_bytes ? size_ : size_ / 4)));
}

void LargeBuffer::reallocate(std::size_t capacity) {
  capacity = std::max<std::size_t>(capacity, 1);
  const std::size_t needed = bytes_in_memory - (is_in_memory() ? capacity_ : 0) + capacity;
  const bool fits = capacity < least_scratch_bytes || (!is_scratch_ && needed <= data_memory_budget());
  if (fits && move_to_memory(capacity)) return;
  try {
    move_to_scratch(capacity);
  } catch (const Error& error) {
    // The budget leaves room to spare, which serves where no disk does.
    if (needed <= process_memory() && move_to_memory(capacity)) return;
    fail("the data does not fit in memory, and ", error.what(), cache_folder_remedy);
  }
}

bool LargeBuffer::move_to_memory(std::size_t capacity) {
  LargeBuffer fresh;
  LargeBuffer& moved = is_in_memory() ? *this : fresh;
  void* start = std::realloc(moved.data_, capacity);
  if (start == nullptr) return false;
  bytes_in_memory += capacity - moved.capacity_;
  moved.data_ = static_cast<std::byte*>(start);
  moved.capacity_ = capacity;
  if (&moved == &fresh) take_place_of(fresh);
  return true;
}

void LargeBuffer::move_to_scratch(std::size_t capacity) {
  if (file_ >= 0) {
    ::munmap(std::exchange(data_, map_scratch_file(file_, capacity_, capacity)), capacity_);
    capacity_ = capacity;
    return;
  }
  LargeBuffer fresh;
  fresh.file_ = open_scratch_file();
  fresh.data_ = map_scratch_file(fresh.file_, 0, capacity);
  fresh.capacity_ = capacity;
  fresh.is_scratch_ = true;
  if (capacity < least_open_bytes) ::close(std::exchange(fresh.file_, -1));
  take_place_of(fresh);
}

void LargeBuffer::take_place_of(LargeBuffer& empty) {
  std::copy_n(read(0, size_), size_, empty.data_);
  empty.size_ = size_;
  swap(empty);
}

std::uint32_t LargeBuffer::checksum() const {
  if (cached_) return cached_->checksum();
  const std::vector<std::uint32_t> checksums = block_checksums({data_, size_});
  return checksum_of(std::as_bytes(std::span(checksums)));
}

}  // namespace gyre
