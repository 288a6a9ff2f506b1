#include "exchange/c/text.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/messages/message.hpp"

namespace gyre::c {
namespace {

template <class T>
std::string real_literal(T value, const char* suffix, const char* infinity) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return message(value < 0 ? "-" : "", infinity);
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text + suffix;
}

std::string integer_literal(std::int64_t value, DType dtype) {
  // The lowest number has no literal, since a minus sign is not a part of one.
  if (value == std::numeric_limits<std::int64_t>::min()) return "(-9223372036854775807LL - 1)";
  return message(value, dtype == int64 ? "LL" : "");
}

}  // namespace

std::string_view type_name(DType dtype) {
  switch (dtype) {
    case float32:
      return "float";
    case float64:
      return "double";
    case int64:
      return "long long";
    case int32:
    case boolean:
      return "int";
  }
  fail("C has no type for ", dtype);
}

std::int64_t bytes_of(DType dtype) { return dtype == float64 || dtype == int64 ? 8 : 4; }

std::vector<std::string> literals(const Tensor& tensor) {
  std::vector<std::string> all;
  if (tensor.dtype() == float32) {
    for (const float value : tensor.values<float>()) all.push_back(real_literal(value, "f", "$_infinity_float"));
  } else if (tensor.dtype() == float64) {
    for (const double value : tensor.values<double>()) all.push_back(real_literal(value, "", "$_infinity_double"));
  } else {
    for (const auto value : tensor.to_vector<std::int64_t>()) all.push_back(integer_literal(value, tensor.dtype()));
  }
  return all;
}

std::string literal(DType dtype, double value) { return literals(Tensor::full(dtype, {}, value))[0]; }

std::string string_literal(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    // '?' could start a trigraph, and '$' would be taken for the stem.
    if (byte < ' ' || byte > '~' || std::string_view("\"\\?$").find(character) != std::string_view::npos) {
      result += message('\\', byte / 64, byte / 8 % 8, byte % 8);
    } else {
      result += character;
    }
  }
  return result + '"';
}

std::string plain_word(std::string_view text) {
  std::string word(text);
  for (char& c : word) {
    if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9')) c = '_';
  }
  return word;
}

std::string braced(const std::vector<std::string>& items, std::string_view line_break) {
  constexpr std::size_t line_width = 100;
  std::string text = "{";
  std::size_t column = items.size() > 4 ? line_width : 0;
  for (const std::string& item : items) {
    const bool first = &item == items.data();
    if (!first) text += ',';
    if (column + item.size() > line_width) {
      text += line_break;
      column = 0;
    } else if (!first) {
      text += ' ';
    }
    text += item;
    column += item.size() + 2;
  }
  return text + '}';
}

std::string replaced(std::string_view text, char mark, std::string_view replacement) {
  std::string result;
  for (const char character : text) {
    if (character == mark) {
      result += replacement;
    } else {
      result += character;
    }
  }
  return result;
}

}  // namespace gyre::c
