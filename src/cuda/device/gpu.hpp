#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "cuda/device/memory.hpp"
#include "cuda/device/queue.hpp"

struct CUctx_st;

namespace gyre::cuda {

struct Properties {
  std::string name;
  /// Such as 90.
  int architecture = 0;
  std::int64_t multiprocessors = 0;
  /// The most that one block can have.
  std::int64_t shared_bytes = 0;
  std::int64_t memory_bytes = 0;
  /// For each size that a cluster can have, 1 included: how many run at once, if each block fills a multiprocessor.
  std::map<std::int64_t, std::int64_t> clusters;
};

/// A GPU, which all functions of the process share and use in turn.
class Gpu {
 public:
  /// It is never destroyed, as variables may hold its memory until the process ends.
  static Gpu& numbered(int index);

  /// Locks the GPU and makes its context current. The calling thread must hold one for all that follows.
  class Lock {
   public:
    explicit Lock(Gpu& gpu);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    std::scoped_lock<std::recursive_mutex> lock_;
  };

  const Properties& properties() const { return properties_; }
  Queue& queue() { return *queue_; }
  Pool& pool() { return pool_; }

  /// Null for no bytes. Throws if the GPU is full.
  Memory allocate(std::int64_t bytes);
  /// Copies beside the queue's work, to memory that this does not use, and returns when the copy is complete.
  void upload_concurrently(Address to, std::span<const std::byte> from) const;
  /// Page-locked host memory that small results can be copied to without waiting for each.
  std::span<std::byte> pinned_memory() const { return pinned_memory_; }

  /// The function `kernel` of the prelude, `definitions` and `text`, which must be one of `kernel_text` or empty.
  Kernel kernel(const std::string& definitions, std::string_view text = {});
  /// Lets a kernel have more shared memory and larger clusters than are allowed unasked.
  static void allow(Kernel kernel, std::int64_t shared_bytes, std::int64_t cluster);

 private:
  explicit Gpu(int index);
  void count_clusters();

  std::recursive_mutex mutex_;
  CUctx_st* context_ = nullptr;
  Properties properties_;
  Pool pool_;
  Memory staging_;
  Memory blas_workspace_;
  std::optional<Queue> queue_;
  StreamHandle copy_stream_ = nullptr;
  std::span<std::byte> pinned_memory_;
  std::map<const char*, std::unordered_map<std::string, Kernel>> kernels_;
};

}  // namespace gyre::cuda
