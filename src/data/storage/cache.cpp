#include "data/storage/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>
#include <optional>

#include "core/messages/message.hpp"
#include "data/storage/budget.hpp"
#include "io/progress_task.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

/// Raise the number when a reader makes something else of the same files, or a `transfer` changes.
constexpr const char* cache_version = GYRE_VERSION " 1";

struct SourceState {
  std::uint64_t bytes = 0;
  /// Of the files' names, sizes and times.
  std::uint64_t hash = 0;

  bool operator==(const SourceState&) const = default;
};

std::optional<SourceState> state_of(const std::vector<std::string>& paths) {
  SourceState state;
  for (const std::string& path : paths) {
    struct stat status{};
    if (path == "-" || ::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
    state.bytes += static_cast<std::uint64_t>(status.st_size);
    // The time of the last change of status shows an edit whose time of modification was set back, as by `cp -p`.
    state.hash =
        std::hash<std::string>()(message(state.hash, ' ', path, ' ', status.st_size, ' ', status.st_mtime, '.',
                                         status.st_mtim.tv_nsec, ' ', status.st_ctime, '.', status.st_ctim.tv_nsec));
  }
  return state;
}

/// Lets one process make a cache while others wait for it. Without locks, each makes it, and the last one's stays.
class CacheLock {
 public:
  explicit CacheLock(const std::string& cache)
      : path_(cache + ".lock"), file_(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    if (file_ < 0 || ::flock(file_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    ProgressTask::note("waiting for another process to make " + cache);
    ::flock(file_, LOCK_EX);
  }
  CacheLock(const CacheLock&) = delete;
  CacheLock& operator=(const CacheLock&) = delete;
  ~CacheLock() {
    if (file_ < 0) return;
    ::unlink(path_.c_str());
    ::close(file_);
  }

 private:
  std::string path_;
  int file_;
};

/// Those that a killed process left. One that is being written is never so old.
void remove_abandoned_files(const std::string& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.ends_with(".partial") && name.find(".gyre-cache.") != std::string::npos &&
        entry.last_write_time(ignored) < fs::file_time_type::clock::now() - std::chrono::hours(1)) {
      fs::remove(entry.path(), ignored);
    }
  }
}

class Cache {
 public:
  Cache(const CacheKey& key, const SourceState& sources, const DataContext& context, const Transfer& contents,
        const std::function<void()>& clear)
      : key_(key), sources_(sources), context_(context), contents_(contents), clear_(clear) {
    const fs::path first = fs::absolute(key.sources[0]).lexically_normal();
    constexpr std::size_t longest_name = 100;
    title_ =
        first.filename().string() + (key.sources.size() > 1 ? message(" and ", key.sources.size() - 1, " more") : "");
    const std::string identity = message(first.string(), '\n', key.settings.dump(), '\n',
                                         context.fitted != nullptr ? "fitted " + context.only_split : "");
    path_ = message(data_cache_folder(), '/', first.filename().string().substr(0, longest_name), '-',
                    std::hash<std::string>()(identity), ".gyre-cache");
    stamp_ = std::hash<std::string>()(message(cache_version, '\n', identity, '\n', sources.hash, ' ', key.other_inputs,
                                              context.fitted != nullptr ? context.fitted->to_json().dump() : ""));
  }

  void fill(const std::function<void(const DataContext&)>& make) {
    std::string obstacle;
    if (!open()) {
      try {
        remove_abandoned_files(make_data_cache_folder());
      } catch (const Error& error) {
        obstacle = error.what() + std::string(cache_folder_remedy);
      }
      std::optional<CacheLock> lock;
      if (obstacle.empty()) lock.emplace(path_);
      if (!open()) {
        // An outdated one would take room that the new one needs.
        if (obstacle.empty()) ::unlink(path_.c_str());
        read_sources(make);
        if (obstacle.empty()) obstacle = save();
        if (obstacle.empty() && !open()) fail(path_, ": cannot be read back", cache_folder_remedy);
      }
    }
    repeat_warnings();
    if (!obstacle.empty()) context_.warn(message(title_, " has no cache, and so is read anew by each run: ", obstacle));
  }

 private:
  Transfer everything() {
    return [this](Archive& archive) {
      archive(warnings_, label_answers_);
      contents_(archive);
    };
  }

  /// -1 if the loss takes either.
  int takes_labels(const std::string& target) const {
    const std::optional<bool> answer = context_.takes_labels(target);
    return answer ? static_cast<int>(*answer) : -1;
  }

  void forget() {
    clear_();
    warnings_.clear();
    label_answers_.clear();
  }

  bool open() {
    forget();
    const auto still_holds = [&](const auto& answer) { return takes_labels(answer.first) == answer.second; };
    return read_cache_file(path_, stamp_, everything()) && std::ranges::all_of(label_answers_, still_holds);
  }

  void read_sources(const std::function<void(const DataContext&)>& make) {
    forget();
    DataContext recording = context_;
    recording.warn = [&](const std::string& text) { warnings_.push_back(text); };
    recording.takes_labels = [&](const std::string& target) {
      label_answers_[target] = takes_labels(target);
      return context_.takes_labels(target);
    };
    try {
      const ProgressTask task("reading " + title_, sources_.bytes);
      make(recording);
    } catch (const Error&) {
      repeat_warnings();
      throw;
    }
  }

  /// Returns what prevents it, if anything does.
  std::string save() {
    if (state_of(key_.sources) != sources_) return "it changed while it was read";
    try {
      const std::uint64_t bytes = write_cache_file(path_, stamp_, everything());
      ProgressTask::note(message("cached ", title_, " in ", path_, " (", (bytes + 999'999) / 1'000'000, " MB)"));
      return {};
    } catch (const Error& error) {
      return error.what() + std::string(cache_folder_remedy);
    }
  }

  void repeat_warnings() const {
    for (const std::string& text : warnings_) context_.warn(text);
  }

  const CacheKey& key_;
  SourceState sources_;
  const DataContext& context_;
  const Transfer& contents_;
  const std::function<void()>& clear_;
  std::string title_;
  std::string path_;
  std::uint64_t stamp_ = 0;
  std::vector<std::string> warnings_;
  /// What the reader asked of `DataContext::takes_labels`.
  std::map<std::string, int> label_answers_;
};

}  // namespace

CacheKey::CacheKey(const Options& options, std::initializer_list<const char*> unused, std::vector<std::string> files)
    : settings(options.filled()), sources(std::move(files)) {
  for (const char* name : unused) settings.erase(name);
}

void fill_through_cache(const CacheKey& key, const DataContext& context,
                        const std::function<void(const DataContext&)>& make, const Transfer& contents,
                        const std::function<void()>& clear) {
  const std::optional<SourceState> sources = state_of(key.sources);
  if (key.sources.empty() || !sources || sources->bytes < least_cached_bytes()) return make(context);
  Cache(key, *sources, context, contents, clear).fill(make);
}

}  // namespace gyre
