#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <set>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/files.hpp"
#include "numpy/numpy.hpp"

namespace gyre {
namespace {

constexpr std::uint64_t freely_unpacked_bytes = std::uint64_t{256} << 20;
constexpr std::uint64_t max_growth = 200;
constexpr std::string_view extension = ".npy";

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;
using Source = std::unique_ptr<zip_source_t, void (*)(zip_source_t*)>;

/// Null if the source holds no archive.
Archive open_archive(const Source& source, int flags) {
  if (!source) throw std::bad_alloc();
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

void unpack(const Archive& archive, const zip_stat_t& entry, const std::string& place,
            const std::function<void(std::string_view)>& take) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive.get(), entry.index, 0),
                                                               zip_fclose);
  if (!file) fail<InputError>(place, ": ", zip_strerror(archive.get()));
  // Memory grows with what is really there, and only a read past the end tests the checksum.
  std::uint64_t size = 0;
  std::array<char, 1 << 14> piece{};
  zip_int64_t count = 0;
  while (size <= entry.size && (count = zip_fread(file.get(), piece.data(), piece.size())) > 0) {
    take({piece.data(), static_cast<std::size_t>(count)});
    size += static_cast<std::uint64_t>(count);
  }
  if (count != 0 || size != entry.size) fail<InputError>(place, ": the array is damaged");
}

}  // namespace

std::map<std::string, Tensor> read_npz(const std::string& path, const std::function<bool(const std::string&)>& wanted) {
  std::map<std::string, Tensor> arrays;
  std::string bytes;
  unpack_npz(
      read_file(path), path, wanted, [&](std::string_view piece) { bytes += piece; },
      [&](const std::string& name) {
        arrays[name] = parse_npy(std::exchange(bytes, {}), message(path, ": ", in_quotes(name)));
      });
  return arrays;
}

void unpack_npz(std::string_view bytes, const std::string& path, const std::function<bool(const std::string&)>& wanted,
                const std::function<void(std::string_view piece)>& take,
                const std::function<void(const std::string& name)>& end) {
  const Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  if (!archive || bytes.empty()) fail<InputError>(path, ": this is not a .npz file, or it is cut short");
  std::uint64_t allowance = std::max(freely_unpacked_bytes, max_growth * bytes.size());
  std::set<std::string> names;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry{};
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) fail<InputError>(path, ": ", zip_strerror(archive.get()));
    std::string name = entry.name;
    if (!name.ends_with(extension)) continue;
    name.resize(name.size() - extension.size());
    if (wanted && !wanted(name)) continue;
    if (entry.size > allowance) {
      fail<InputError>(path, ": unpacks to more than ", max_growth,
                       " times its size; if that is right, save it without compression");
    }
    allowance -= entry.size;
    const std::string place = message(path, ": ", in_quotes(name));
    if (!names.insert(name).second) fail<InputError>(place, " is in the file twice");
    unpack(archive, entry, place, take);
    end(name);
  }
}

void write_npz(const std::string& path, const std::map<std::string, Tensor>& arrays) {
  const auto require = [&](bool succeeded) {
    if (!succeeded) fail(path, ": the archive cannot be made");
  };
  std::deque<std::string> contents;
  const Source memory(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Archive archive = open_archive(memory, ZIP_TRUNCATE);
  require(archive != nullptr);
  for (const auto& [name, tensor] : arrays) {
    const std::string& bytes = contents.emplace_back(npy_bytes(tensor));
    const Source source(zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0), zip_source_free);
    const zip_int64_t index =
        zip_file_add(archive.get(), message(name, extension).c_str(), source.get(), ZIP_FL_ENC_UTF_8);
    require(index >= 0);
    zip_source_keep(source.get());
    constexpr zip_uint16_t first_day_of_1980 = 33;
    require(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(archive.get(), index, 0, first_day_of_1980, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();

  // libzip writes nothing for no arrays, where NumPy expects the record that ends an archive.
  std::string bytes = std::string("PK\5\6") + std::string(18, '\0');
  if (!arrays.empty()) {
    zip_stat_t whole{};
    require(zip_source_stat(memory.get(), &whole) == 0 && zip_source_open(memory.get()) == 0);
    bytes.resize(whole.size);
    require(zip_source_read(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  }
  write_file(path, bytes);
}

}  // namespace gyre
