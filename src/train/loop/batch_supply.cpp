#include "train/loop/batch_supply.hpp"

#include <chrono>
#include <utility>

namespace gyre {

void BatchSupply::assemble() {
  if (std::exchange(is_assembled_, true)) return;
  const auto start = std::chrono::steady_clock::now();
  batches_.clear();
  failure_ = nullptr;
  try {
    for (std::int64_t index = range_.first; index < range_.end; ++index)
      batches_.push_back(share_of_batch(*data_.train, data_.signature, range_.epoch, index, share_));
  } catch (...) {
    failure_ = std::current_exception();
  }
  seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<BatchShare> BatchSupply::take(const Range& range) {
  wait();
  if (std::exchange(range_, range) != range) is_assembled_ = false;
  assemble();
  is_assembled_ = false;
  if (failure_) std::rethrow_exception(failure_);
  return std::move(batches_);
}

void BatchSupply::expect(const Range& range) {
  // Several times what it takes to wake a thread and to wait for it.
  constexpr double least_seconds = 1e-4;
  range_ = range;
  is_assembled_ = false;
  if (may_use_thread_ && range.first < range.end && seconds_ >= least_seconds) thread_.start([this] { assemble(); });
}

const Batch* BatchSupply::upcoming() {
  wait();
  assemble();
  return failure_ || batches_.empty() ? nullptr : &batches_.front().parts.front().batch;
}

}  // namespace gyre
