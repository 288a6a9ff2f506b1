#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <limits>
#include <utility>

#include "core/graph/tensor_storage.hpp"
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

/// Where the element at a row-major position is in Fortran order, in which the first axis runs fastest.
std::int64_t fortran_position(const Sizes& shape, std::int64_t position) {
  std::int64_t stored = 0;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    stored = stored * shape[axis] + position % shape[axis];
  return stored;
}

template <class Stored, class Value>
ArrayView decode(const Header& header, std::string_view data) {
  double bytes = sizeof(Stored);
  for (const std::int64_t size : header.shape) bytes *= static_cast<double>(size);
  if (bytes != static_cast<double>(data.size()))
    fail<InputError>("the shape ", header.shape, " does not fit the ", data.size(), " bytes of data; is it cut short?");
  const auto read = [header, data](std::int64_t first, std::int64_t count) {
    Tensor result = Tensor::zeros(dtype_of<Value>, {count});
    for (Value& value : result.mutable_values<Value>()) {
      const std::int64_t position = header.fortran_order ? fortran_position(header.shape, first++) : first++;
      std::array<char, sizeof(Stored)> element{};
      std::memcpy(element.data(), data.data() + position * sizeof(Stored), sizeof(Stored));
      if (header.type[0] == '>') std::ranges::reverse(element);
      value = converted<Stored, Value>(std::bit_cast<Stored>(element));
    }
    return result;
  };
  return {dtype_of<Value>, header.shape, read};
}

struct StoredType {
  std::string_view code;
  ArrayView (*read)(const Header&, std::string_view);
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

ArrayView parse(std::string_view bytes) {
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

template <class Action>
auto naming_source(const std::string& source, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail<InputError>(source, ": ", error.what());
  }
}

}  // namespace

ArrayView::ArrayView(DType dtype, Sizes shape, Read read)
    : dtype_(dtype), shape_(std::move(shape)), size_(checked_count(shape_)), read_(std::move(read)) {}

ArrayView::ArrayView(const Tensor& tensor)
    : ArrayView(tensor.dtype(), tensor.shape(), [tensor](std::int64_t first, std::int64_t count) {
        Tensor part = Tensor::zeros(tensor.dtype(), {count});
        std::ranges::copy(tensor.bytes().subspan(first * size_of(tensor.dtype()), part.bytes().size()),
                          part.mutable_bytes().begin());
        return part;
      }) {}

void ArrayView::for_each_part(std::int64_t unit, const std::function<void(const Tensor&)>& take) const {
  const std::int64_t most = std::max<std::int64_t>((1 << 16) / unit, 1) * unit;
  for (std::int64_t first = 0; first < size_; first += most) take(part(first, std::min(most, size_ - first)));
}

ArrayView view_npy(std::string_view bytes, const std::string& source) {
  const ArrayView array = naming_source(source, [&] { return parse(bytes); });
  return {array.dtype(), array.shape(), [array, source](std::int64_t first, std::int64_t count) {
            return naming_source(source, [&] { return array.part(first, count); });
          }};
}

Tensor parse_npy(std::string_view bytes, const std::string& source) {
  return naming_source(source, [&] {
    const ArrayView array = parse(bytes);
    return array.part(0, array.size()).reshaped(array.shape());
  });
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
