#include "core/messages/visible_text.hpp"

#include "core/messages/utf8.hpp"

namespace gyre {

std::string visible(std::string_view text, std::string_view kept) {
  constexpr unsigned char delete_character = 0x7F;
  std::string shown;
  for (std::size_t end = 0; end < text.size();) {
    const std::size_t begin = end;
    next_code_point(text, end);
    const std::string_view character = text.substr(begin, end - begin);
    const auto first = static_cast<unsigned char>(character[0]);
    if ((first < ' ' || first == delete_character) && kept.find(character) == std::string_view::npos) {
      // From U+2400 on.
      shown.append("\xE2\x90").push_back(static_cast<char>(first == delete_character ? 0xA1 : 0x80 + first));
    } else if (find_bad_text(character) != std::string_view::npos || character == "\uFFFE" || character == "\uFFFF") {
      shown += "\uFFFD";
    } else {
      shown += character;
    }
  }
  return shown;
}

}  // namespace gyre
