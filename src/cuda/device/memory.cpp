#include "cuda/device/memory.hpp"

#include <algorithm>
#include <bit>

#include "core/messages/message.hpp"
#include "cuda/device/driver.hpp"

namespace gyre::cuda {

std::int64_t Pool::rounded(std::int64_t bytes) const {
  // Four sizes to an octave, so that batches of nearly one length share their memory.
  const auto granularity = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 4);
  return is_exact ? bytes : round_up(bytes, std::max<std::int64_t>(512, granularity));
}

Memory Pool::lend(const Allocation& allocation) {
  return {new Allocation(allocation), [this](const Allocation* lent) {
            const std::scoped_lock lock(mutex_);
            free_[{lent->bytes, lent->number}] = lent->address;
            delete lent;
          }};
}

Memory Pool::take(std::int64_t bytes) {
  std::unique_lock lock(mutex_);
  const auto found = free_.lower_bound({bytes, 0});
  if (is_exact || found == free_.end() || found->first.first > 2 * rounded(bytes)) {
    lock.unlock();
    return take_new(bytes);
  }
  const Allocation allocation{found->second, found->first.first, found->first.second};
  free_.erase(found);
  lock.unlock();
  return lend(allocation);
}

Memory Pool::take_new(std::int64_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, static_cast<std::size_t>(rounded(bytes)));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  check(result, "allocate memory");
  return lend({static_cast<Address>(address), rounded(bytes), made_++});
}

void Pool::trim() {
  const std::scoped_lock lock(mutex_);
  for (; !free_.empty(); free_.erase(free_.begin()))
    check(driver().cuMemFree(static_cast<CUdeviceptr>(free_.begin()->second)), "free memory");
}

void fail_out_of_memory(std::int64_t bytes) {
  std::size_t left = 0;
  std::size_t total = 0;
  driver().cuMemGetInfo(&left, &total);
  constexpr std::int64_t megabyte = 1 << 20;
  fail("The GPU is out of memory: ", divide_up(bytes, megabyte), " MB more are needed, and ", left / megabyte, " of ",
       total / megabyte,
       " MB are free. Lower data.batch_size (train.accumulate can make up for it), data.steps, or the layers' size.");
}

}  // namespace gyre::cuda
