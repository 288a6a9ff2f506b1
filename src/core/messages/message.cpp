#include "core/messages/message.hpp"

#include <charconv>

#include "core/graph/node.hpp"

namespace gyre {

MessagePart::MessagePart(double part) : text(32, '\0') {
  char* const first = text.data();
  text.resize(static_cast<std::size_t>(
      std::to_chars(first, first + text.size(), part, std::chars_format::general, 7).ptr - first));
}

MessagePart::MessagePart(const Sizes& part) : text(to_string(Shape(part.begin(), part.end()))) {}

MessagePart::MessagePart(const Expr& part) : text(part.defined() ? to_string(type_of(part)) : "an undefined value") {}

MessagePart::MessagePart(const Tensor& part) : text(message(part.dtype(), part.shape())) {}

std::string join_parts(std::initializer_list<MessagePart> parts) {
  std::string text;
  for (const MessagePart& part : parts) text += part.text;
  return text;
}

}  // namespace gyre
