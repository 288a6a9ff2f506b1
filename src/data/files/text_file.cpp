#include "data/files/text_file.hpp"

#include <algorithm>

#include "core/gzip_file.hpp"
#include "core/message.hpp"
#include "core/tokens.hpp"

namespace gyre {
namespace {

void unify_line_ends(std::string& text) {
  std::size_t end = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[end++] = text[i];
    } else if (text[i + 1] != '\n') {
      text[end++] = '\n';
    }
  }
  text.resize(end);
}

}  // namespace

std::string read_unpacked(const std::string& path) {
  std::string bytes;
  read_pieces(path, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string read_text(const std::string& path) {
  std::string text = read_unpacked(path);
  if (constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF"; text.starts_with(byte_order_mark))
    text.erase(0, byte_order_mark.size());
  unify_line_ends(text);
  if (const std::size_t bad = find_bad_text(text); bad != std::string::npos) {
    fail<InputError>(path, ':', std::ranges::count(std::string_view(text).substr(0, bad), '\n') + 1,
                     ": this is not UTF-8 text; save the file as UTF-8");
  }
  return text;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find('\n', begin), text.size());
    lines.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return lines;
}

}  // namespace gyre
