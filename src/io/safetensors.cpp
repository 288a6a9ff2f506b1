#include "io/safetensors.hpp"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <limits>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/ops/int8.hpp"
#include "io/files.hpp"
#include "io/json_size.hpp"

namespace gyre {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr std::uint64_t max_header_bytes = 100'000'000;  // the format's own limit
constexpr const char* checksum_key = "gyre_checksum";
/// The checksum's digits follow this, which starts the header, so they lie at a fixed offset in the file.
constexpr std::string_view before_checksum = R"({"__metadata__":{"gyre_checksum":")";
constexpr std::size_t checksum_offset = sizeof(std::uint64_t) + before_checksum.size();
constexpr std::size_t checksum_digits = 8;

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

std::string_view bytes_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// `start` is the file as far as its tensors or beyond, and `rest` is what follows that.
std::string checksum(std::string_view start, std::vector<std::string_view> rest = {}) {
  rest.insert(rest.begin(), {start.substr(0, checksum_offset), start.substr(checksum_offset + checksum_digits)});
  uLong crc = 0;
  for (const std::string_view part : rest) {
    // Given no bytes, zlib would start anew.
    if (!part.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  std::string digits(checksum_digits, '0');
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit, crc /= 16) *digit = "0123456789abcdef"[crc % 16];
  return digits;
}

bool checksum_matches(std::string_view file) {
  return file.size() >= checksum_offset + checksum_digits &&
         file.substr(checksum_offset, checksum_digits) == checksum(file);
}

/// Not a fault of the file.
struct NewerVersion : InputError {
  using InputError::InputError;
};

/// Comes before all other checks, which a newer file need not pass.
void check_version(const TensorFile& file, std::string_view bytes) {
  for (const char* key : {model_version_key, checkpoint_version_key}) {
    if (!file.metadata.contains(key)) continue;
    const std::int64_t version = file.json_at(key).as_integer();
    if (version < 1) fail<InputError>("its ", key, " is ", version);
    const int newest = std::string_view(key) == model_version_key ? int8_model_version : format_version;
    if (version <= newest) continue;
    fail<NewerVersion>("its format is version ", version, ", and this Gyre reads up to version ", newest,
                       "; use a newer Gyre",
                       checksum_matches(bytes) ? "" : ". Its checksum does not match, so it may also be damaged");
  }
}

using Extent = std::pair<std::int64_t, std::int64_t>;

Extent extent_of(const Json& entry) {
  const Sizes offsets = entry.at("data_offsets").as<Sizes>();
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0]) fail<InputError>("bad offsets ", offsets);
  return {offsets[0], offsets[1]};
}

const StoredType* type_of(const Json& entry) {
  return std::ranges::find(stored_types, entry.at("dtype").as_string(), &StoredType::name);
}

Tensor parse_tensor(const std::string& name, const Json& entry, std::string_view bytes) {
  const StoredType* type = type_of(entry);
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

constexpr std::string_view int8_type = "I8";

std::string scale_name(const std::string& tensor) { return tensor + ":scale"; }

Sizes scale_shape(Sizes shape) {
  shape.back() = 1;
  return shape;
}

/// Its scales must have been read, and are then taken out of the file.
void parse_int8_tensor(const std::string& name, const Json& entry, std::string_view bytes, TensorFile& file) {
  const Sizes shape = entry.at("shape").as<Sizes>();
  const auto scales = file.tensors.find(scale_name(name));
  if (shape.empty() || scales == file.tensors.end() || scales->second.dtype() != float32 ||
      scales->second.shape() != scale_shape(shape)) {
    fail<InputError>(in_quotes(name), " is int8, and lacks a float32 scale for each line in ",
                     in_quotes(scale_name(name)));
  }
  std::int64_t needed = 0;
  if (bytes.empty() || __builtin_mul_overflow(scales->second.size(), shape.back(), &needed) ||
      needed != std::ssize(bytes))
    fail<InputError>(in_quotes(name), " of shape ", shape, " cannot have ", bytes.size(), " bytes");
  file.tensors[name] = dequantize_lines({{bytes.begin(), bytes.end()}, scales->second.to_vector<float>()}, shape);
  file.tensors.erase(scales);
  file.int8_tensors.insert(name);
}

bool has_header(std::string_view file) {
  return file.size() > sizeof(std::uint64_t) && file[sizeof(std::uint64_t)] == '{';
}

using OtherTypes = std::map<std::string, std::string>;

TensorFile parse(const std::string_view whole, OtherTypes* other_types) {
  std::string_view bytes = whole;
  std::uint64_t header_size = 0;
  if (bytes.starts_with("PK") && !has_header(bytes))
    fail<InputError>("it is a zip archive; from PyTorch, save with safetensors.torch.save_file");
  if (!has_header(bytes)) fail<InputError>("it has no header");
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
  check_version(file, whole);
  // Tensors that may not overlap cannot take more memory than the file does.
  std::ranges::sort(extents);
  const bool may_have_int8 =
      file.metadata.contains(model_version_key) && file.json_at(model_version_key).as_integer() >= int8_model_version;
  std::vector<std::pair<std::size_t, std::string_view>> int8_entries;
  std::int64_t end = 0;
  for (const auto& [extent, i] : extents) {
    if (extent.first != end) fail<InputError>("its tensors overlap or leave a gap");
    end = extent.second;
    if (std::cmp_greater(end, bytes.size())) fail<InputError>("it is cut short");
    const std::string& name = header.keys()[i];
    const Json& entry = header.items()[i];
    if (may_have_int8 && entry.at("dtype").as_string() == int8_type) {
      int8_entries.emplace_back(i, bytes.substr(extent.first, end - extent.first));
    } else if (other_types != nullptr && type_of(entry) == std::end(stored_types)) {
      (*other_types)[name] = entry.at("dtype").as_string();
    } else {
      file.tensors[name] = parse_tensor(name, entry, bytes.substr(extent.first, end - extent.first));
    }
  }
  for (const auto& [i, own] : int8_entries) parse_int8_tensor(header.keys()[i], header.items()[i], own, file);
  if (std::cmp_less(end, bytes.size())) fail<InputError>("it has bytes after its last tensor");
  file.verified = file.metadata.erase(checksum_key) > 0;
  if (file.verified && !checksum_matches(whole))
    fail<InputError>("its checksum does not match, so it is damaged or was edited");
  return file;
}

TensorFile parse_from(const std::string& source, std::string_view bytes, OtherTypes* other_types) {
  try {
    return parse(bytes, other_types);
  } catch (const NewerVersion& error) {
    fail<InputError>(source, ": ", error.what());
  } catch (const Error& error) {
    fail<InputError>(source, ": not a valid safetensors file: ", error.what());
  }
}

std::string bytes_in(const std::string& path) {
  return read_file(path, std::numeric_limits<std::size_t>::max(), has_header);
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

Json TensorFile::json_at(const std::string& key) const {
  const auto found = metadata.find(key);
  if (found == metadata.end()) fail<InputError>("it has no ", key);
  return parse_json_within({}, found->second, "its " + key);
}

TensorFile parse_safetensors(std::string_view bytes, const std::string& source) {
  return parse_from(source, bytes, nullptr);
}

TensorFile read_safetensors(const std::string& path) { return parse_from(path, bytes_in(path), nullptr); }

TensorFile read_safetensors(const std::string& path, OtherTypes& other_types) {
  return parse_from(path, bytes_in(path), &other_types);
}

namespace {

struct StoredTensor {
  std::string name;
  std::string_view type;
  std::size_t element_size;
  Sizes shape;
  std::string_view bytes;
};

/// The widest elements first, so that each tensor is aligned. `rounded` keeps the bytes of those in int8.
std::vector<StoredTensor> stored_tensors(const std::string& path, const TensorFile& file,
                                         std::deque<Int8Lines>& rounded) {
  std::vector<StoredTensor> all;
  for (const auto& [name, tensor] : file.tensors) {
    const std::string_view type = std::ranges::find(stored_types, tensor.dtype(), &StoredType::dtype)->name;
    if (!file.int8_tensors.contains(name)) {
      all.push_back({name, type, size_of(tensor.dtype()), tensor.shape(), bytes_of(tensor.bytes())});
      continue;
    }
    if (file.tensors.contains(scale_name(name)))
      fail<InputError>(path, ": the name ", in_quotes(scale_name(name)), " is needed for a scale; rename that weight");
    const Int8Lines& lines = rounded.emplace_back(quantize_lines(tensor));
    all.push_back({name, int8_type, 1, tensor.shape(), bytes_of(std::as_bytes(std::span(lines.values)))});
    all.push_back({scale_name(name), type, sizeof(float), scale_shape(tensor.shape()),
                   bytes_of(std::as_bytes(std::span(lines.scales)))});
  }
  std::ranges::stable_sort(all, std::greater(), &StoredTensor::element_size);
  return all;
}

void serialize(const std::string& path, const TensorFile& file, Checksum with,
               const std::function<void(std::string_view)>& write) {
  Json metadata = Json::object();
  if (with == Checksum::add) metadata.append(checksum_key, std::string(checksum_digits, '0'));
  for (const auto& [key, value] : file.metadata) metadata.append(key, value);
  Json header = {{"__metadata__", metadata}};

  std::deque<Int8Lines> rounded;
  std::size_t offset = 0;
  std::vector<std::string_view> data;
  for (const StoredTensor& tensor : stored_tensors(path, file, rounded)) {
    const std::size_t begin = std::exchange(offset, offset + tensor.bytes.size());
    data.push_back(tensor.bytes);
    header.append(tensor.name,
                  {{"dtype", tensor.type}, {"shape", tensor.shape}, {"data_offsets", Json::array({begin, offset})}});
  }
  std::string text = header.dump();
  // Whatever spaces `dump` puts before the digits.
  if (with == Checksum::add) text.replace(0, text.find('0'), before_checksum);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t header_size = text.size();
  if (header_size > max_header_bytes)
    fail(path, ": the header would be larger than the format's limit of ", max_header_bytes, " bytes");

  text.insert(0, reinterpret_cast<const char*>(&header_size), sizeof header_size);
  if (with == Checksum::add) text.replace(checksum_offset, checksum_digits, checksum(text, data));

  write(text);
  for (const std::string_view part : data) write(part);
}

}  // namespace

void write_safetensors(const std::string& path, const TensorFile& file, Checksum with) {
  OutputFile out(path);
  serialize(path, file, with, [&](std::string_view part) { out.write(part); });
  out.commit();
}

std::string safetensors_bytes(const std::string& source, const TensorFile& file) {
  std::string bytes;
  serialize(source, file, Checksum::add, [&](std::string_view part) { bytes += part; });
  return bytes;
}

}  // namespace gyre
