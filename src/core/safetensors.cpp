#include "core/safetensors.hpp"
#include "core/json_size.hpp"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/files.hpp"
#include "core/message.hpp"
#include "core/suggest.hpp"
#include "gyre/core/json.hpp"

namespace gyre {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr std::uint64_t max_header_bytes = 100'000'000;  // the format's own limit
constexpr const char* checksum_key = "gyre_checksum";

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

struct StoredType {
  std::string_view name;
  DType dtype;
  float (*widen)(std::uint16_t) = nullptr;
};

constexpr StoredType stored_types[] = {{"F32", float32},
                                       {"F64", float64},
                                       {"I32", int32},
                                       {"I64", int64},
                                       {"BOOL", boolean},
                                       {"F16", float32, from_float16},
                                       {"BF16", float32, from_bfloat16}};

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

std::string checksum(const TensorFile& file) {
  uLong crc = 0;
  const auto add = [&](std::string_view bytes) {
    if (!bytes.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  for (const auto& [key, value] : file.metadata) {
    if (key != checksum_key) add(message(key, '\0', value, '\0'));
  }
  for (const auto& [name, tensor] : file.tensors) {
    add(message(name, '\0', tensor.dtype(), Json(tensor.shape()).dump(), '\0'));
    add(bytes_of(tensor));
  }
  return message("crc32:", crc);
}

using Extent = std::pair<std::int64_t, std::int64_t>;

Extent extent_of(const Json& entry) {
  const Sizes offsets = entry.at("data_offsets").as<Sizes>();
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0]) fail<InputError>("bad offsets ", offsets);
  return {offsets[0], offsets[1]};
}

Tensor parse_tensor(const std::string& name, const Json& entry, std::string_view bytes) {
  const auto* type = std::ranges::find(stored_types, entry.at("dtype").as_string(), &StoredType::name);
  if (type == std::end(stored_types))
    fail<InputError>(in_quotes(name), " has the unsupported type ", excerpt(entry.at("dtype")));
  const Sizes shape = entry.at("shape").as<Sizes>();
  auto needed = static_cast<std::int64_t>(type->widen != nullptr ? 2 : size_of(type->dtype));
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(needed, size, &needed))
      fail<InputError>(in_quotes(name), " has a bad shape");
  }
  if (std::cmp_not_equal(needed, bytes.size())) {
    fail<InputError>(in_quotes(name), " of shape ", shape, " needs ", needed, " bytes but has ", bytes.size());
  }
  Tensor tensor = Tensor::zeros(type->dtype, shape);
  if (type->widen != nullptr) {
    const char* next = bytes.data();
    for (float& value : tensor.mutable_values<float>()) {
      std::uint16_t bits = 0;
      std::memcpy(&bits, std::exchange(next, next + sizeof bits), sizeof bits);
      value = type->widen(bits);
    }
  } else if (type->dtype == boolean) {
    std::ranges::transform(bytes, tensor.mutable_values<bool>().begin(), [](char byte) { return byte != 0; });
  } else if (!bytes.empty()) {
    std::memcpy(tensor.mutable_bytes().data(), bytes.data(), bytes.size());
  }
  return tensor;
}

TensorFile parse(std::string_view bytes) {
  std::uint64_t header_size = 0;
  if (bytes.starts_with("PK") && bytes.substr(0, 9).back() != '{')
    fail<InputError>("it is a zip archive; from PyTorch, save with safetensors.torch.save_file");
  if (bytes.size() <= sizeof header_size || bytes[sizeof header_size] != '{') fail<InputError>("it has no header");
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  bytes.remove_prefix(sizeof header_size);
  if (header_size > max_header_bytes)
    fail<InputError>("its header is larger than the limit of ", max_header_bytes, " bytes");
  if (header_size > bytes.size()) fail<InputError>("it is cut short");
  const Json header = parse_json_within({}, bytes.substr(0, header_size), "its header");
  bytes.remove_prefix(header_size);

  TensorFile file;
  std::vector<std::pair<Extent, std::size_t>> extents;
  for (std::size_t i = 0; i < header.keys().size(); ++i) {
    const Json& entry = header.items()[i];
    if (header.keys()[i] != "__metadata__") {
      extents.emplace_back(extent_of(entry), i);
    } else if (!entry.is_null()) {
      for (std::size_t k = 0; k < entry.keys().size(); ++k)
        file.metadata[entry.keys()[k]] = entry.items()[k].as_string();
    }
  }
  // Tensors that may not overlap cannot take more memory than the file does.
  std::ranges::sort(extents);
  std::int64_t end = 0;
  for (const auto& [extent, i] : extents) {
    if (extent.first != end) fail<InputError>("its tensors overlap or leave a gap");
    end = extent.second;
    if (std::cmp_greater(end, bytes.size())) fail<InputError>("it is cut short");
    file.tensors[header.keys()[i]] =
        parse_tensor(header.keys()[i], header.items()[i], bytes.substr(extent.first, end - extent.first));
  }
  if (std::cmp_less(end, bytes.size())) fail<InputError>("it has bytes after its last tensor");
  if (const auto stored = file.metadata.find(checksum_key); stored != file.metadata.end()) {
    if (stored->second != checksum(file))
      fail<InputError>("its checksum does not match, so it is damaged or was edited");
    file.metadata.erase(stored);
  }
  return file;
}

}  // namespace

float from_float16(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int mantissa = bits & 1023;
  float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? 2 * mantissa : 1024 + mantissa), exponent - 25);
  if (exponent == 31)
    magnitude = mantissa == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  return bits >> 15 == 0 ? magnitude : -magnitude;
}

TensorFile parse_safetensors(std::string_view bytes, const std::string& source) {
  try {
    return parse(bytes);
  } catch (const Error& error) {
    fail<InputError>(source, ": not a valid safetensors file: ", error.what());
  }
}

TensorFile read_safetensors(const std::string& path) { return parse_safetensors(read_file(path), path); }

void write_safetensors(const std::string& path, const TensorFile& file, Checksum with) {
  Json metadata = Json::object();
  for (const auto& [key, value] : file.metadata) metadata.append(key, value);
  if (with == Checksum::add) metadata[checksum_key] = checksum(file);
  Json header = {{"__metadata__", metadata}};

  // The widest elements first, so that each tensor is aligned.
  std::vector<const std::pair<const std::string, Tensor>*> order;
  for (const auto& named : file.tensors) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater(), [](const auto* named) { return size_of(named->second.dtype()); });
  std::size_t offset = 0;
  for (const auto* named : order) {
    const auto& [name, tensor] = *named;
    const std::size_t begin = std::exchange(offset, offset + tensor.bytes().size());
    header.append(name, {{"dtype", std::ranges::find(stored_types, tensor.dtype(), &StoredType::dtype)->name},
                         {"shape", tensor.shape()},
                         {"data_offsets", Json::array({begin, offset})}});
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t header_size = text.size();
  if (header_size > max_header_bytes)
    fail(path, ": the header would be larger than the format's limit of ", max_header_bytes, " bytes");

  OutputFile out(path);
  out.write({reinterpret_cast<const char*>(&header_size), sizeof header_size});
  out.write(text);
  for (const auto* named : order) out.write(bytes_of(named->second));
  out.commit();
}

}  // namespace gyre
