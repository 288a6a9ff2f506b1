#include "data/text_file.hpp"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "core/message.hpp"
#include "core/tokens.hpp"

namespace gyre {
namespace {

// Past the first size, a gzip file may grow by the second factor at most. Real text grows about four times.
constexpr std::size_t freely_unpacked_bytes = std::size_t{128} << 20;
constexpr std::size_t max_growth = 100;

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

void read_pieces(const std::string& path, const std::function<void(std::string_view)>& take) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(::dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose);
  if (!file) fail<InputError>(path, ": cannot be read: ", std::generic_category().message(errno));
  constexpr int piece_size = 1 << 18;
  std::string piece(piece_size, '\0');
  std::size_t total = 0;
  int count = 0;
  while ((count = gzread(file.get(), piece.data(), piece_size)) > 0) {
    total += static_cast<std::size_t>(count);
    take({piece.data(), static_cast<std::size_t>(count)});
    if (total > freely_unpacked_bytes && gzdirect(file.get()) == 0 &&
        total / max_growth > static_cast<std::size_t>(gzoffset(file.get()))) {
      fail<InputError>(path, ": unpacks to more than ", max_growth,
                       " times its size; if that is right, unpack it first");
    }
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) fail<InputError>(path, ": cannot be read: ", std::generic_category().message(errno));
  if (status != Z_OK) fail<InputError>(path, ": the gzip file is damaged or cut short");
}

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
