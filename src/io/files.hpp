#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>

namespace gyre {

/// All of a file, or of standard input for "-". Throws `InputError` if it cannot be read or is larger than `max_bytes`.
/// With `may_go_on`, it stops early if that refuses the bytes so far, which are then at least 64 KiB.
std::string read_file(const std::string& path, std::size_t max_bytes = std::numeric_limits<std::size_t>::max(),
                      bool (*may_go_on)(std::string_view start) = nullptr);

/// A file that appears whole or not at all. Until `commit`, whatever was at the path stays. "-" is standard output;
/// it, a pipe and a device are written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Returns once the contents and the name are on the disk.
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  /// Empty when writing directly.
  std::string temporary_;
  int descriptor_ = -1;
};

/// Writes and commits an `OutputFile`.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace gyre
