// A cache file holds, in the byte order of the machine that wrote it:
//
//     arrays   each `LargeVector` as a `CachedArray`, starting at a whole block
//     index    all other values, and for each array its `Place`
//     Footer
//
// It is no format that is promised. Any other version of Gyre makes it anew.

#include "data/storage/cache_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "io/files.hpp"
#include "io/progress_task.hpp"

namespace gyre {
namespace {

struct Place {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

struct Footer {
  std::uint64_t stamp = 0;
  std::uint64_t index_offset = 0;
  std::uint64_t index_checksum = 0;
  /// The file's time of modification is set to this, so that any later write shows.
  std::int64_t written = 0;
};

/// Collects the index, and leaves the arrays to be written.
class IndexWriter final : public Archive {
 public:
  bool reads() const override { return false; }
  void bytes(void* start, std::size_t count) override { index.append(static_cast<const char*>(start), count); }
  void array(LargeBuffer& buffer) override {
    arrays.emplace_back(&buffer, index.size());
    index.append(sizeof(Place), '\0');
  }
  std::size_t count(std::size_t present) override {
    (*this)(present);
    return present;
  }

  std::string index;
  /// Each with the position of its `Place` in the index.
  std::vector<std::pair<const LargeBuffer*, std::size_t>> arrays;
};

struct UnusableCache : Error {
  UnusableCache() : Error("the cache cannot be used") {}
};

class IndexReader final : public Archive {
 public:
  IndexReader(std::shared_ptr<const MappedFile> file, std::span<const std::byte> index, bool checks_arrays)
      : file_(std::move(file)), rest_(index), checks_arrays_(checks_arrays) {}

  bool reads() const override { return true; }
  bool is_at_end() const { return rest_.empty(); }

  void bytes(void* start, std::size_t count) override {
    if (count > rest_.size()) throw UnusableCache();
    std::copy_n(rest_.data(), count, static_cast<std::byte*>(start));
    rest_ = rest_.subspan(count);
  }

  void array(LargeBuffer& buffer) override {
    Place place;
    (*this)(place);
    const std::size_t size = file_->bytes().size();
    const std::size_t room = CachedArray::blocks_in(place.size) * (CachedArray::block_bytes + sizeof(std::uint32_t));
    if (place.offset > size || place.size > size || room > size - place.offset) throw UnusableCache();
    auto array = std::make_shared<CachedArray>(file_, place.offset, place.size, place.checksum);
    if (checks_arrays_ && !array->is_intact(0, place.size)) throw UnusableCache();
    buffer = LargeBuffer(std::move(array));
  }

  std::size_t count(std::size_t present) override {
    (*this)(present);
    if (present > rest_.size()) throw UnusableCache();
    return present;
  }

 private:
  std::shared_ptr<const MappedFile> file_;
  std::span<const std::byte> rest_;
  bool checks_arrays_;
};

class BlockWriter {
 public:
  explicit BlockWriter(const std::string& path) : file_(path) {}

  std::uint64_t size() const { return size_; }
  void commit() { file_.commit(); }

  void write(std::span<const std::byte> bytes) {
    file_.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    size_ += bytes.size();
  }

  Place write_array(const LargeBuffer& buffer) {
    constexpr std::size_t piece_bytes = 256 * CachedArray::block_bytes;
    const std::uint64_t offset = size_;
    std::vector<std::uint32_t> checksums;
    for (std::size_t done = 0; done < buffer.size(); done += piece_bytes) {
      const std::size_t count = std::min(piece_bytes, buffer.size() - done);
      const std::span piece(buffer.read(done, count), count);
      std::ranges::copy(block_checksums(piece), std::back_inserter(checksums));
      write(piece);
      ProgressTask::advance(count);
    }
    end_block();
    write(std::as_bytes(std::span(checksums)));
    end_block();
    return {offset, buffer.size(), checksum_of(std::as_bytes(std::span(checksums)))};
  }

 private:
  void end_block() { write(std::vector<std::byte>(CachedArray::blocks_in(size_) * CachedArray::block_bytes - size_)); }

  OutputFile file_;
  std::uint64_t size_ = 0;
};

}  // namespace

std::uint64_t write_cache_file(const std::string& path, std::uint64_t stamp, const Transfer& contents) {
  IndexWriter writer;
  contents(writer);
  std::uint64_t total = 0;
  for (const auto& [buffer, position] : writer.arrays) total += buffer->size();
  const ProgressTask task("writing the cache", total);
  BlockWriter file(path);
  for (const auto& [buffer, position] : writer.arrays) {
    const Place place = file.write_array(*buffer);
    std::memcpy(writer.index.data() + position, &place, sizeof place);
  }
  const std::span<const std::byte> index = std::as_bytes(std::span(writer.index));
  // A little in the past, so that a write within this second shows too. Some file systems keep only even seconds.
  const Footer footer{stamp, file.size(), checksum_of(index), (std::time(nullptr) / 2 - 1) * 2};
  file.write(index);
  file.write(std::as_bytes(std::span(&footer, 1)));
  file.commit();
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {footer.written, 0}}};
  ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
  return file.size();
}

bool read_cache_file(const std::string& path, std::uint64_t stamp, const Transfer& contents) {
  const auto file = std::make_shared<const MappedFile>(path);
  Footer footer;
  if (file->bytes().size() < sizeof footer) return false;
  const std::span<const std::byte> body = file->bytes().first(file->bytes().size() - sizeof footer);
  std::memcpy(&footer, body.data() + body.size(), sizeof footer);
  if (footer.stamp != stamp || footer.index_offset > body.size()) return false;
  const std::span<const std::byte> index = body.subspan(footer.index_offset);
  if (checksum_of(index) != footer.index_checksum) return false;
  IndexReader reader(file, index, /*checks_arrays=*/file->modified() != footer.written);
  try {
    contents(reader);
  } catch (const UnusableCache&) {
    return false;
  }
  return reader.is_at_end();
}

std::uint64_t hash_of(const Transfer& contents) {
  IndexWriter writer;
  contents(writer);
  for (const auto& [buffer, position] : writer.arrays) writer.index += std::to_string(buffer->checksum());
  return std::hash<std::string>()(writer.index);
}

}  // namespace gyre
