#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace gyre::onnx_import {

/// Reads the tensors that a file keeps in other files, which must lie in its folder or below.
class ExternalData {
 public:
  /// Without a folder, every read is refused.
  explicit ExternalData(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// `place` has ONNX's keys "location", "offset" and "length".
  std::string read(const std::map<std::string, std::string>& place, std::uint64_t bytes);

 private:
  std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path folder_;
  std::map<std::filesystem::path, std::uint64_t> bytes_read_;
};

}  // namespace gyre::onnx_import
