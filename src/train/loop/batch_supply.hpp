#pragma once

#include <exception>
#include <utility>
#include <vector>

#include "data/batch_parts.hpp"
#include "train/loop/background.hpp"

namespace gyre {

/// Gives each training step its batches. Where that takes long enough to matter, another thread assembles the next
/// step's while this one computes.
class BatchSupply {
 public:
  /// Batches `first` up to `end` of an epoch.
  struct Range {
    std::int64_t epoch = 0;
    std::int64_t first = 0;
    std::int64_t end = 0;

    friend bool operator==(const Range&, const Range&) = default;
  };

  BatchSupply(const Dataset& data, ShareOptions share, bool may_use_thread)
      : data_(data), share_(std::move(share)), may_use_thread_(may_use_thread) {}

  /// Throws what their assembly threw, whenever that was.
  std::vector<BatchShare> take(const Range& range);
  /// Says what will be taken next, which may be nothing. Until `wait`, no data may be read in any other way.
  void expect(const Range& range);
  void wait() { thread_.wait(); }
  /// The first part of the expected batches, assembled now if need be. Null if there is none, or if that failed.
  const Batch* upcoming();

 private:
  void assemble();

  const Dataset& data_;
  ShareOptions share_;
  bool may_use_thread_;
  Range range_;
  bool is_assembled_ = false;
  std::vector<BatchShare> batches_;
  std::exception_ptr failure_;
  /// That the last assembly took.
  double seconds_ = 0;
  Background thread_;
};

}  // namespace gyre
