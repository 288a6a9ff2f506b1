#include "io/partial_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <vector>

namespace gyre {
namespace {

struct PartialFiles {
  /// A signal handler may not use a mutex.
  std::atomic_flag busy;
  std::vector<std::string> paths;
};

PartialFiles& partial_files() {
  static constinit PartialFiles files;
  return files;
}

void acquire() {
  while (partial_files().busy.test_and_set()) {
  }
}

/// Blocks this thread's signals too, as a handler that ran here would wait for ever.
class Lock {
 public:
  Lock() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous_);
    acquire();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    const int error = errno;
    partial_files().busy.clear();
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
    errno = error;
  }

 private:
  sigset_t previous_{};
};

}  // namespace

int create_partial_file(const std::string& path) {
  const Lock lock;
  partial_files().paths.push_back(path);
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) partial_files().paths.pop_back();
  return descriptor;
}

void forget_partial_file(const std::string& path) {
  const Lock lock;
  std::erase(partial_files().paths, path);
}

void remove_partial_files_before_exit() {
  acquire();
  for (const std::string& path : partial_files().paths) ::unlink(path.c_str());
}

}  // namespace gyre
