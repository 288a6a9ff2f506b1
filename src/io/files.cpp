#include "io/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "core/messages/message.hpp"
#include "io/memory_files.hpp"
#include "io/partial_files.hpp"

namespace gyre {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

struct CloseUnlessStandard {
  void operator()(std::FILE* file) const {
    if (file != stdin) std::fclose(file);
  }
};

/// A rename lasts only once its folder is synced. Some file systems cannot do that, which is no fault.
void sync_folder_of(const std::filesystem::path& file) {
  const int folder = ::open(file.has_parent_path() ? file.parent_path().c_str() : ".", O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  ::fsync(folder);
  ::close(folder);
}

[[noreturn]] void refuse_size(const std::string& path, std::size_t max_bytes) {
  fail<InputError>(path, ": larger than the limit of ", max_bytes, " bytes");
}

}  // namespace

std::string read_file(const std::string& path, std::size_t max_bytes, bool (*may_go_on)(std::string_view)) {
  if (const std::optional<std::string_view> bytes = memory_input(path)) {
    if (bytes->size() > max_bytes) refuse_size(path, max_bytes);
    return std::string(*bytes);
  }
  const std::unique_ptr<std::FILE, CloseUnlessStandard> file(path == "-" ? stdin : std::fopen(path.c_str(), "rb"));
  if (!file) fail<InputError>(path, ": cannot be read: ", last_error());
  std::error_code not_regular;
  const std::uintmax_t size = std::filesystem::file_size(path, not_regular);
  std::size_t piece = 1 << 16;
  std::string bytes;
  while (not_regular || size <= max_bytes) {
    const std::size_t filled = bytes.size();
    bytes.resize(filled + piece);
    bytes.resize(filled + std::fread(bytes.data() + filled, 1, piece, file.get()));
    if (std::ferror(file.get()) != 0) fail<InputError>(path, ": cannot be read: ", last_error());
    if (bytes.size() > max_bytes) break;
    if (std::feof(file.get()) != 0 || (may_go_on != nullptr && !may_go_on(bytes))) return bytes;
    piece = not_regular || size < bytes.size() ? 1 << 20 : size + 1 - bytes.size();
  }
  refuse_size(path, max_bytes);
}

OutputFile::OutputFile(const std::string& path) : path_(path) {
  if (memory_output(path) != nullptr) return;
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (path == "-") {
    descriptor_ = ::dup(STDOUT_FILENO);
  } else if (fs::exists(status) && !fs::is_regular_file(status)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (fs::exists(status) && fs::is_symlink(path, error)) path_ = fs::canonical(path).string();
    for (int attempt = 0; descriptor_ < 0 && (attempt == 0 || errno == EEXIST); ++attempt) {
      temporary_ = message(path_, '.', ::getpid(), '-', attempt, ".partial");
      descriptor_ = create_partial_file(temporary_);
    }
    if (descriptor_ >= 0 && fs::exists(status)) fs::permissions(temporary_, status.permissions(), error);
  }
  if (descriptor_ < 0) fail_to_write();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (temporary_.empty()) return;
  ::unlink(temporary_.c_str());
  forget_partial_file(temporary_);
}

void OutputFile::write(std::string_view bytes) {
  if (std::string* const memory = memory_output(path_)) {
    memory->append(bytes);
    return;
  }
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void OutputFile::commit() {
  if (memory_output(path_) != nullptr) return;
  if (!temporary_.empty() && ::fsync(descriptor_) != 0) fail_to_write();
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_to_write();
  if (temporary_.empty()) return;
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
  forget_partial_file(std::exchange(temporary_, {}));
  sync_folder_of(path_);
}

void OutputFile::fail_to_write() const { fail(path_, ": cannot be written: ", last_error()); }

void write_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace gyre
