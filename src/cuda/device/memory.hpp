#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cuda/device/commands.hpp"

namespace gyre::cuda {

struct Allocation {
  Address address = 0;
  std::int64_t bytes = 0;
  /// Among all that the pool has made.
  std::int64_t number = 0;
};

/// Goes back to its pool with the last copy. All work is on one stream, so it can serve again at once.
using Memory = std::shared_ptr<const Allocation>;

/// A caching allocator for one GPU. The same requests get the same addresses in every call, which lets graphs be used
/// again.
class Pool {
 public:
  /// Null if the GPU has no room.
  Memory take(std::int64_t bytes);
  /// As `take`, but memory that no work under way can be using.
  Memory take_new(std::int64_t bytes);
  /// Frees what nothing holds. The GPU must be idle.
  void trim();

  /// See `Switches::exact_memory`.
  bool is_exact = false;

 private:
  std::int64_t rounded(std::int64_t bytes) const;
  Memory lend(const Allocation& allocation);

  /// Memory is given back from any thread.
  std::mutex mutex_;
  /// By size and number.
  std::map<std::pair<std::int64_t, std::int64_t>, Address> free_;
  std::int64_t made_ = 0;
};

/// Throws the error for a GPU that has no room for `bytes`.
[[noreturn]] void fail_out_of_memory(std::int64_t bytes);

}  // namespace gyre::cuda
