#include "data/files/text_file.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <utility>

#include "core/messages/message.hpp"
#include "data/files/line_ends.hpp"
#include "io/gzip_file.hpp"
#include "io/memory_files.hpp"
#include "io/progress_task.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

std::string without_byte_order_mark(std::string text) {
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) text.erase(0, mark.size());
  return text;
}

void require_utf8(std::string_view text, const std::string& path, std::int64_t first_line = 1) {
  if (const std::size_t bad = find_bad_text(text); bad != std::string::npos) {
    fail<InputError>(path, ':', std::ranges::count(text.substr(0, bad), '\n') + first_line,
                     ": this is not UTF-8 text; save the file as UTF-8");
  }
}

/// How much of some text can be handed on before more is read. Only its last `fresh` bytes can hold a line feed.
std::size_t complete_part(std::string_view text, std::size_t fresh) {
  constexpr std::size_t longest_line = std::size_t{16} << 20;
  const std::size_t start = text.size() - fresh;
  if (const std::size_t end = text.substr(start).rfind('\n'); end != std::string_view::npos) return start + end + 1;
  if (text.size() < longest_line) return 0;
  // The last byte waits, as it may be the CR of a CR LF, or begin a character.
  for (const char* separators : {"\r", " \t"}) {
    if (const std::size_t end = text.find_last_of(separators, text.size() - 2); end != std::string_view::npos)
      return end + 1;
  }
  std::size_t end = text.size() - 1;
  while (end + 4 > text.size() && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80) --end;
  return end;
}

}  // namespace

LargeVector<char> read_unpacked(const std::string& path) {
  LargeVector<char> bytes;
  read_pieces(path, [&](std::string_view piece) { bytes.append(piece); });
  return bytes;
}

LargeVector<char> read_large_file(const std::string& path) {
  if (memory_input(path)) return read_unpacked(path);
  const auto close = [](std::FILE* file) { return file == stdin ? 0 : std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(path == "-" ? stdin : std::fopen(path.c_str(), "rb"), close);
  constexpr std::size_t piece = 1 << 16;
  LargeVector<char> bytes;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    const std::size_t count = std::fread(bytes.extend(piece), 1, piece, file.get());
    bytes.resize(bytes.size() - piece + count);
    ProgressTask::advance(count);
  }
  if (!file || std::ferror(file.get()) != 0)
    fail<InputError>(path, ": cannot be read: ", std::generic_category().message(errno));
  return bytes;
}

void read_text_pieces(const std::string& path, const std::function<void(std::string_view)>& take) {
  std::string waiting;
  std::int64_t line = 1;
  bool is_first = true;
  const auto hand_on = [&](std::size_t count) {
    if (count == 0) return;
    std::string text = waiting.substr(0, count);
    waiting.erase(0, count);
    if (std::exchange(is_first, false)) text = without_byte_order_mark(std::move(text));
    if (text.find('\r') != std::string::npos) unify_line_ends(text);
    require_utf8(text, path, line);
    line += std::ranges::count(text, '\n');
    take(text);
  };
  read_pieces(path, [&](std::string_view piece) { hand_on(complete_part(waiting += piece, piece.size())); });
  hand_on(waiting.size());
}

std::string read_text(const std::string& path) {
  std::string text;
  read_text_pieces(path, [&](std::string_view piece) { text += piece; });
  return text;
}

LargeVector<char> read_large_text(const std::string& path) {
  LargeVector<char> text;
  read_text_pieces(path, [&](std::string_view piece) { text.append(piece); });
  return text;
}

std::string read_example_lines(const std::string& path, const Warn& warn) {
  std::string text;
  read_pieces(path, [&](std::string_view piece) { text += piece; });
  text = without_byte_order_mark(std::move(text));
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
