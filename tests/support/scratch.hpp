#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "gyre/core/error.hpp"
#include "io/files.hpp"

namespace gyre::testing {

/// A new temporary folder, removed with all that it holds.
class Scratch {
 public:
  Scratch() : folder_((std::filesystem::temp_directory_path() / "gyre-test-XXXXXX").string()) {
    if (::mkdtemp(folder_.data()) == nullptr) throw Error("cannot make " + folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  const std::string& folder() const { return folder_; }
  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view bytes) const {
    write_file(path(name), bytes);
    return path(name);
  }
  std::string read(const std::string& name) const { return read_file(path(name)); }

 private:
  std::string folder_;
};

}  // namespace gyre::testing
