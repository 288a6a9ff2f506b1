#include "io/gzip_file.hpp"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "core/messages/message.hpp"
#include "io/memory_files.hpp"
#include "io/progress_task.hpp"

namespace gyre {
namespace {

// Past the first size, a gzip file may grow by the second factor at most. Real text grows about four times.
constexpr std::size_t freely_unpacked_bytes = std::size_t{128} << 20;
constexpr std::size_t max_growth = 100;

constexpr int piece_size = 1 << 18;

std::size_t read_piece(gzFile file, char* buffer, const std::string& path) {
  const int count = gzread(file, buffer, piece_size);
  // Asked at once: from zlib 1.3.2 on, the next read forgets that the file was cut short.
  int status = Z_OK;
  gzerror(file, &status);
  if (status == Z_ERRNO) fail<InputError>(path, ": cannot be read: ", std::generic_category().message(errno));
  if (status != Z_OK) fail<InputError>(path, ": the gzip file is damaged or cut short");
  return static_cast<std::size_t>(count);
}

}  // namespace

void read_pieces(const std::string& path, const std::function<void(std::string_view)>& take) {
  if (const std::optional<std::string_view> bytes = memory_input(path)) {
    for (std::size_t at = 0; at < bytes->size(); at += piece_size) take(bytes->substr(at, piece_size));
    return;
  }
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(::dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose);
  if (!file) fail<InputError>(path, ": cannot be read: ", std::generic_category().message(errno));
  // Pieces wait while the file grows too fast, so that no time goes to parsing what will be refused.
  std::vector<std::string> waiting;
  const auto hand_over = [&] {
    for (const std::string& piece : waiting) take(piece);
    waiting.clear();
  };
  const auto buffer = std::make_unique_for_overwrite<char[]>(piece_size);
  std::size_t total = 0;
  z_off_t reported = 0;
  while (const std::size_t count = read_piece(file.get(), buffer.get(), path)) {
    const z_off_t offset = std::max(gzoffset(file.get()), reported);
    ProgressTask::advance(static_cast<std::uint64_t>(offset - std::exchange(reported, offset)));
    total += waiting.emplace_back(buffer.get(), count).size();
    if (gzdirect(file.get()) != 0 || total / max_growth <= static_cast<std::size_t>(gzoffset(file.get()))) {
      hand_over();
    } else if (total > freely_unpacked_bytes) {
      fail<InputError>(path, ": unpacks to more than ", max_growth,
                       " times its size; if that is right, unpack it first");
    }
  }
  hand_over();
}

}  // namespace gyre
