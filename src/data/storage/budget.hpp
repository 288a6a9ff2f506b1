#pragma once

#include <cstdint>
#include <string>

// How much data stays in memory, and where the rest goes. Both belong to the machine and not to a config, so they come
// from the environment: GYRE_DATA_MEMORY and GYRE_CACHE_DIR.
namespace gyre {

/// The bytes that this process may use: the least of the machine's memory, its container's limit and `ulimit -d`.
std::uint64_t process_memory();

/// The bytes that all `LargeVector`s together keep in memory.
std::uint64_t data_memory_budget();

/// Files that have this many bytes together are read into a cache.
std::uint64_t least_cached_bytes();

/// For caches and scratch files. Empty if the environment names none, and no home.
std::string data_cache_folder();

/// Makes that folder if it is not there, and returns it. Throws `Error` if it cannot.
std::string make_data_cache_folder();

/// The end of a message about a file in that folder.
inline constexpr const char* cache_folder_remedy = "; set GYRE_CACHE_DIR to a folder that can be written and has room";

/// While it lives, the process takes only its share of the machine's memory, as one of several ranks.
class SharedMachine {
 public:
  explicit SharedMachine(int processes);
  SharedMachine(const SharedMachine&) = delete;
  SharedMachine& operator=(const SharedMachine&) = delete;
  ~SharedMachine();

 private:
  int outer_;
};

}  // namespace gyre
