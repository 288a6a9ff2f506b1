#include "data/storage/budget.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/table/cells.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

std::atomic<int> processes_on_machine = 1;

/// Any control group above the process's own may set the limit.
std::uint64_t within_control_groups(std::uint64_t bytes) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(":memory:") == std::string::npos) continue;
    const fs::path root = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (fs::path group = fs::path(line.substr(line.find('/'))).relative_path();; group = group.parent_path()) {
      std::ifstream file(root / group / (is_unified ? "memory.max" : "memory.limit_in_bytes"));
      if (std::uint64_t limit = 0; file >> limit) bytes = std::min(bytes, limit);
      if (group.empty()) break;
    }
  }
  return bytes;
}

std::optional<std::uint64_t> given_budget() {
  const char* given = std::getenv("GYRE_DATA_MEMORY");
  if (given == nullptr || *given == '\0') return {};
  std::string text = ascii_lower_case(trimmed(given));
  if (text.ends_with('b')) text.resize(text.size() - (text.ends_with("ib") ? 2 : 1));
  const std::size_t prefix = text.empty() ? std::string::npos : std::string_view("kmgt").find(text.back());
  if (prefix != std::string::npos) text.pop_back();
  const std::optional<double> number = parse_plain_number(trimmed(text));
  if (!number || *number < 0)
    fail<InputError>("GYRE_DATA_MEMORY: expected a size such as 500M or 8G, not ", in_quotes(given));
  const int shift = prefix == std::string::npos ? 0 : 10 * (static_cast<int>(prefix) + 1);
  return static_cast<std::uint64_t>(std::min(std::ldexp(*number, shift), 0x1p62));
}

}  // namespace

std::uint64_t process_memory() {
  static const std::uint64_t machine =
      within_control_groups(static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)));
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_DATA, &limit);
  return std::min<std::uint64_t>(machine / processes_on_machine, limit.rlim_cur);
}

std::uint64_t data_memory_budget() { return given_budget().value_or(process_memory() / 4); }

std::uint64_t least_cached_bytes() {
  // Numbers take up to four times the room of their text.
  const std::uint64_t filling_budget = data_memory_budget() / 4;
  // Larger files take seconds to read, which a cache saves even where they would fit. Ranks share its pages.
  constexpr std::uint64_t slow_to_read = std::uint64_t{256} << 20;
  return given_budget() ? filling_budget : std::min(filling_budget, slow_to_read / processes_on_machine);
}

std::string data_cache_folder() {
  const char* own = std::getenv("GYRE_CACHE_DIR");
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (own != nullptr && *own != '\0') return own;
  if (cache != nullptr && *cache == '/') return (fs::path(cache) / "gyre/data").string();
  return home != nullptr && *home == '/' ? (fs::path(home) / ".cache/gyre/data").string() : "";
}

std::string make_data_cache_folder() {
  std::string folder = data_cache_folder();
  if (folder.empty()) fail("there is no home folder for a cache");
  std::error_code error;
  // It holds copies of data that others may not be meant to read.
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) fail(folder, ": cannot be made: ", error.message());
  return folder;
}

SharedMachine::SharedMachine(int processes) : outer_(processes_on_machine.exchange(processes)) {}

SharedMachine::~SharedMachine() { processes_on_machine = outer_; }

}  // namespace gyre
