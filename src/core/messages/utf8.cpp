#include "core/messages/utf8.hpp"

#include <unicode/utf8.h>

namespace gyre {

std::int32_t next_code_point(std::string_view text, std::size_t& offset) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  UChar32 code_point = 0;
  U8_NEXT(bytes, offset, text.size(), code_point);  // NOLINT(bugprone-*): ICU's macro
  return code_point;
}

std::size_t find_bad_text(std::string_view text) {
  for (std::size_t offset = 0; offset < text.size();) {
    const std::size_t begin = offset;
    if (next_code_point(text, offset) <= 0) return begin;
  }
  return std::string_view::npos;
}

}  // namespace gyre
