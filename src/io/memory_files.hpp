#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace gyre {

/// Files that a host program keeps in memory. While a `Scope` lives, its thread reads and writes them in the place of
/// those on the disk.
///
/// A key is a whole path, "-" for standard output, or a name such as `<train>.csv`, which is found in every folder.
struct MemoryFiles {
  std::map<std::string, std::string_view> inputs;
  std::map<std::string, std::string> outputs;

  class Scope {
   public:
    /// With null, there are none.
    explicit Scope(MemoryFiles* files);
    explicit Scope(MemoryFiles& files) : Scope(&files) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    MemoryFiles* outer_;
  };

  /// This thread's, or null. Any number of threads may read the same inputs.
  static MemoryFiles* current();
};

/// Whether the path ends in a name such as `<train>.csv`.
bool has_memory_name(const std::string& path);

std::optional<std::string_view> memory_input(const std::string& path);
/// Null if the path is to be written to the disk.
std::string* memory_output(const std::string& path);

}  // namespace gyre
