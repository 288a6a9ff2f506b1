#include "exchange/onnx_import/onnx_reader/external_data.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre::onnx_import {
namespace {

/// Tensors may share bytes, but a small file must not become a huge model that way.
constexpr std::uint64_t max_reads_of_a_byte = 4;

std::uint64_t count_at(const std::map<std::string, std::string>& place, const char* key, std::uint64_t fallback) {
  const auto found = place.find(key);
  if (found == place.end()) return fallback;
  const char* end = found->second.data() + found->second.size();
  std::uint64_t count = 0;
  const auto [stop, error] = std::from_chars(found->second.data(), end, count);
  if (error != std::errc() || stop != end) fail("its external data has the bad ", key, ' ', in_quotes(found->second));
  return count;
}

}  // namespace

std::filesystem::path ExternalData::resolve(const std::string& location) const {
  const auto refuse = [&](const char* problem) { fail("its data is in ", in_quotes(location), ", ", problem); };
  if (folder_.empty()) refuse("which can be read only from beside an ONNX file; give that file's path");
  const char* outside = "which is outside the ONNX file's folder; put the data itself beside that file";
  const std::filesystem::path relative(location);
  if (relative.is_absolute() || std::ranges::count(relative, "..") > 0 || location.find('\0') != std::string::npos)
    refuse(outside);
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(folder_, error);
  // With links followed, since one may lead anywhere.
  std::filesystem::path path = std::filesystem::canonical(folder / relative, error);
  if (error) refuse("which is missing; put it beside the ONNX file");
  if (std::ranges::mismatch(folder, path).in1 != folder.end()) refuse(outside);
  if (!std::filesystem::is_regular_file(path, error)) refuse("which is no plain file");
  return path;
}

std::string ExternalData::read(const std::map<std::string, std::string>& place, std::uint64_t bytes) {
  if (!place.contains("location")) fail("its external data has no location");
  const std::string& location = place.at("location");
  const std::filesystem::path path = resolve(location);
  const std::uint64_t offset = count_at(place, "offset", 0);
  if (const std::uint64_t length = count_at(place, "length", bytes); length != bytes)
    fail("its external data has ", length, " bytes, but its shape needs ", bytes);
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  if (error || offset > size || bytes > size - offset)
    fail("its data runs past the end of ", in_quotes(location), ", which may be cut short");
  bytes_read_[path] += bytes;
  if (bytes_read_[path] > max_reads_of_a_byte * size)
    fail("tensors take more than ", max_reads_of_a_byte, " times the bytes that ", in_quotes(location), " has");

  std::string data(bytes, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(static_cast<std::streamoff>(offset)).read(data.data(), static_cast<std::streamsize>(bytes)))
    fail("its data in ", in_quotes(location), " cannot be read");
  return data;
}

}  // namespace gyre::onnx_import
