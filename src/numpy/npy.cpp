#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <limits>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/safetensors.hpp"
#include "numpy/numpy.hpp"

namespace gyre {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_axes = 32;

struct Header {
  std::string_view type;
  bool fortran_order = false;
  Sizes shape;
};

/// What follows a key of the header, which is a Python dictionary.
std::string_view after_key(std::string_view text, std::string_view key) {
  const std::size_t found = text.find(key);
  const std::size_t value =
      found == std::string_view::npos ? found : text.find_first_not_of(": ", text.find(':', found));
  if (value == std::string_view::npos) fail<InputError>("the header has no ", key);
  return text.substr(value);
}

Header parse_header(std::string_view text) {
  const std::string_view type = after_key(text, "descr");
  if (type[0] == '[') fail<InputError>("an array with named fields cannot be read; save a plain array of numbers");
  Header header{type.substr(1, type.find(type[0], 1) - 1), after_key(text, "fortran_order").starts_with("True")};
  std::string_view sizes = after_key(text, "shape");
  if (sizes[0] != '(' || sizes.find(')') == std::string_view::npos) fail<InputError>("the header's shape is damaged");
  sizes = sizes.substr(1, sizes.find(')') - 1);
  for (std::size_t at = 0; (at = sizes.find_first_not_of(", L", at)) != std::string_view::npos;) {
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(sizes.data() + at, sizes.data() + sizes.size(), size);
    if (error != std::errc() || size < 0 || header.shape.size() == max_axes)
      fail<InputError>("the header's shape is damaged");
    header.shape.push_back(size);
    at = static_cast<std::size_t>(end - sizes.data());
  }
  return header;
}

template <class Stored, class Value>
Value converted(Stored stored) {
  if constexpr (std::same_as<Stored, std::uint16_t> && std::same_as<Value, float>) {
    return from_float16(stored);
  } else {
    if constexpr (std::same_as<Stored, std::uint64_t>) {
      if (!std::in_range<Value>(stored)) fail<InputError>("the integer ", stored, " is too large");
    }
    return static_cast<Value>(stored);
  }
}

template <class Stored, class Value>
Tensor decode(const Header& header, std::string_view data) {
  double bytes = sizeof(Stored);
  for (const std::int64_t size : header.shape) bytes *= static_cast<double>(size);
  if (bytes != static_cast<double>(data.size()))
    fail<InputError>("the shape ", header.shape, " does not fit the ", data.size(), " bytes of data; is it cut short?");
  Tensor result = Tensor::zeros(dtype_of<Value>, header.shape);
  const std::span<Value> out = result.mutable_values<Value>();
  const Sizes& shape = header.shape;
  Sizes strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1 && !out.empty();) strides[axis - 1] = strides[axis] * shape[axis];
  Sizes index(shape.size());
  std::int64_t position = 0;
  for (std::size_t i = 0; i < out.size(); ++i) {
    std::array<char, sizeof(Stored)> element{};
    std::memcpy(element.data(), data.data() + i * sizeof(Stored), sizeof(Stored));
    if (header.type[0] == '>') std::ranges::reverse(element);
    out[header.fortran_order ? position : i] = converted<Stored, Value>(std::bit_cast<Stored>(element));
    // In Fortran order, the first axis runs fastest.
    for (std::size_t axis = 0; header.fortran_order && axis < shape.size(); ++axis) {
      position += strides[axis];
      if (++index[axis] < shape[axis]) break;
      position -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

struct StoredType {
  std::string_view code;
  Tensor (*read)(const Header&, std::string_view);
};

constexpr std::array<StoredType, 12> stored_types{{{"f2", decode<std::uint16_t, float>},
                                                   {"f4", decode<float, float>},
                                                   {"f8", decode<double, double>},
                                                   {"b1", decode<std::uint8_t, bool>},
                                                   {"i1", decode<std::int8_t, std::int32_t>},
                                                   {"u1", decode<std::uint8_t, std::int32_t>},
                                                   {"i2", decode<std::int16_t, std::int32_t>},
                                                   {"u2", decode<std::uint16_t, std::int32_t>},
                                                   {"i4", decode<std::int32_t, std::int32_t>},
                                                   {"u4", decode<std::uint32_t, std::int64_t>},
                                                   {"i8", decode<std::int64_t, std::int64_t>},
                                                   {"u8", decode<std::uint64_t, std::int64_t>}}};

Tensor parse(std::string_view bytes) {
  constexpr std::size_t length_at = 8;
  if (!bytes.starts_with(magic) || bytes.size() < length_at + 4) fail<InputError>("this is not a .npy file");
  const int version = static_cast<unsigned char>(bytes[magic.size()]);
  if (version < 1 || version > 3) fail<InputError>("version ", version, " of the .npy format is unknown");
  const std::size_t length_size = version == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, bytes.data() + length_at, length_size);
  bytes.remove_prefix(length_at + length_size);
  if (length > bytes.size()) fail<InputError>("the header is cut short");
  const Header header = parse_header(bytes.substr(0, length));
  for (const StoredType& type : stored_types) {
    if (header.type.size() == 3 && header.type.ends_with(type.code)) return type.read(header, bytes.substr(length));
  }
  fail<InputError>("the type ", in_quotes(header.type), " cannot be read; save an array of real numbers or integers",
                   header.type.ends_with('O') ? ", as pickled objects are never loaded" : "");
}

}  // namespace

Tensor parse_npy(std::string_view bytes, const std::string& source) {
  try {
    return parse(bytes);
  } catch (const Error& error) {
    fail<InputError>(source, ": ", error.what());
  }
}

std::string npy_bytes(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const char* kind = is_floating(dtype) ? "<f" : is_integer(dtype) ? "<i" : "|b";
  std::string header = message("{'descr': '", kind, size_of(dtype), "', 'fortran_order': False, 'shape': (");
  for (const std::int64_t size : tensor.shape()) header += message(size, ", ");
  header += "), }";
  // The data starts at a multiple of 64 bytes.
  header.append(63 - (magic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  std::string bytes(magic);
  bytes += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes += header;
  if (tensor.size() > 0) bytes.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  return bytes;
}

}  // namespace gyre
