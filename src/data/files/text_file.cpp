#include "data/files/text_file.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "data/files/line_ends.hpp"
#include "io/gzip_file.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

std::string without_byte_order_mark(std::string text) {
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) text.erase(0, mark.size());
  return text;
}

void require_utf8(std::string_view text, const std::string& path) {
  if (const std::size_t bad = find_bad_text(text); bad != std::string::npos) {
    fail<InputError>(path, ':', std::ranges::count(text.substr(0, bad), '\n') + 1,
                     ": this is not UTF-8 text; save the file as UTF-8");
  }
}

}  // namespace

std::string read_unpacked(const std::string& path) {
  std::string bytes;
  read_pieces(path, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string read_text(const std::string& path) {
  std::string text = without_byte_order_mark(read_unpacked(path));
  unify_line_ends(text);
  require_utf8(text, path);
  return text;
}

std::string read_example_lines(const std::string& path, const Warn& warn) {
  std::string text = without_byte_order_mark(read_unpacked(path));
  unify_line_ends_of_examples(text, path, warn);
  require_utf8(text, path);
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
