#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "gyre/core/json.hpp"
#include "gyre/core/tensor.hpp"

namespace gyre {

/// The value of an IEEE half-precision number.
float from_float16(std::uint16_t bits);

/// Of checkpoints and of models in float32. See docs/formats.md.
constexpr int format_version = 1;
/// Of models with int8 products or embeddings, and the newest that this build reads.
constexpr int int8_model_version = 2;
constexpr const char* model_version_key = "gyre_model_version";
constexpr const char* checkpoint_version_key = "gyre_checkpoint_version";

/// The contents of a safetensors file.
struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
  /// Whether it was read from a file with a checksum.
  bool verified = false;
  /// Those that a model file holds as int8, with a scale for each line. Here they are float32 like the others.
  std::set<std::string> int8_tensors;

  /// A value of the metadata that is JSON text. Throws `InputError` if there is none.
  Json json_at(const std::string& key) const;
};

/// Throws `InputError`, starting with `source`, for a damaged file, a checksum that does not match, or a model or a
/// checkpoint of a newer version. float16 and bfloat16 become float32.
TensorFile parse_safetensors(std::string_view bytes, const std::string& source);
TensorFile read_safetensors(const std::string& path);
/// For other tools' files. A tensor of a type that Gyre lacks, such as U8, is no fault: its type is put in
/// `other_types`, under its name.
TensorFile read_safetensors(const std::string& path, std::map<std::string, std::string>& other_types);

/// Whether the metadata gains "gyre_checksum", which covers every other byte of the file.
enum class Checksum : std::uint8_t { add, omit };

/// Whole or not at all.
void write_safetensors(const std::string& path, const TensorFile& file, Checksum with = Checksum::add);
/// What that would write, with a checksum. `source` is for messages.
std::string safetensors_bytes(const std::string& source, const TensorFile& file);

}  // namespace gyre
