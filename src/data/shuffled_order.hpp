#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "data/storage/large_vector.hpp"

namespace gyre {

/// 0 to `count` - 1 in an order that depends only on the arguments, on any platform.
LargeVector<std::int64_t> shuffled_order(std::int64_t count, std::uint64_t seed, std::int64_t epoch);

/// The order of some examples in each epoch: `shuffled_order`, or for more than `most_listed` a permutation that is
/// computed for one position at a time, and so takes no memory and no time at the start of an epoch.
class EpochOrder {
 public:
  static constexpr std::int64_t most_listed = std::int64_t{1} << 22;

  EpochOrder(std::int64_t count, std::uint64_t seed, bool always_listed = false)
      : count_(count), seed_(seed), is_listed_(always_listed || count <= most_listed) {}

  std::int64_t at(std::int64_t epoch, std::int64_t position);

 private:
  std::int64_t count_;
  std::uint64_t seed_;
  bool is_listed_;
  /// That of `list_` or `keys_`.
  std::optional<std::int64_t> epoch_;
  LargeVector<std::int64_t> list_;
  std::array<std::uint64_t, 8> keys_{};
};

}  // namespace gyre
