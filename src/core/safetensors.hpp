#pragma once

#include <map>
#include <string>
#include <string_view>

#include "gyre/core/tensor.hpp"

namespace gyre {

/// The value of an IEEE half-precision number.
float from_float16(std::uint16_t bits);

/// The contents of a safetensors file.
struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Throws `InputError`, starting with `source`, for a damaged file or a checksum that does not match. float16 and
/// bfloat16 become float32.
TensorFile parse_safetensors(std::string_view bytes, const std::string& source);
TensorFile read_safetensors(const std::string& path);

/// Whether the metadata gains "gyre_checksum", which covers the tensors and the other keys.
enum class Checksum : std::uint8_t { add, omit };

/// Whole or not at all.
void write_safetensors(const std::string& path, const TensorFile& file, Checksum with = Checksum::add);

}  // namespace gyre
