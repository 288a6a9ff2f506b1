#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include "gyre/core/expr.hpp"

namespace gyre {

/// One piece of a message. Far cheaper to compile than a stream or a format string.
struct MessagePart {
  MessagePart(const char* part) : text(part) {}
  MessagePart(std::string_view part) : text(part) {}
  MessagePart(std::string part) : text(std::move(part)) {}
  MessagePart(char part) : text(1, part) {}
  template <std::integral T>
  MessagePart(T part) : text(std::to_string(part)) {}
  MessagePart(double part);
  MessagePart(DType part) : text(to_string(part)) {}
  MessagePart(const Dim& part) : text(to_string(part)) {}
  MessagePart(const Shape& part) : text(to_string(part)) {}
  MessagePart(const Sizes& part);
  /// Its type, such as "float32[steps, 3]".
  MessagePart(const Expr& part);
  MessagePart(const Tensor& part);

  std::string text;
};

std::string join_parts(std::initializer_list<MessagePart> parts);

template <class... Parts>
std::string message(const Parts&... parts) {
  return join_parts({MessagePart(parts)...});
}

template <class Kind = Error, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Kind(message(parts...));
}

}  // namespace gyre
