#include "data/shuffled_order.hpp"

#include <bit>
#include <numeric>
#include <random>

namespace gyre {
namespace {

std::mt19937_64 engine_of_epoch(std::uint64_t seed, std::int64_t epoch) {
  std::seed_seq words{seed, seed >> 32U, static_cast<std::uint64_t>(epoch)};
  return std::mt19937_64(words);
}

/// The finaliser of SplitMix64.
std::uint64_t mixed_bits(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
  x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
  return x ^ (x >> 31U);
}

/// A Feistel network: one to one on the numbers of twice `half` bits, whatever the keys.
std::uint64_t permuted(std::uint64_t x, unsigned half, std::span<const std::uint64_t> keys) {
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  for (const std::uint64_t key : keys) x = (x & mask) << half | (((x >> half) ^ mixed_bits((x & mask) ^ key)) & mask);
  return x;
}

}  // namespace

LargeVector<std::int64_t> shuffled_order(std::int64_t count, std::uint64_t seed, std::int64_t epoch) {
  LargeVector<std::int64_t> order(static_cast<std::size_t>(count));
  std::iota(order.begin(), order.end(), 0);
  std::mt19937_64 random = engine_of_epoch(seed, epoch);
  // The standard fixes the engine's numbers, but not what std::shuffle does with them.
  for (std::size_t left = order.size(); left > 1; --left) std::swap(order[left - 1], order[random() % left]);
  return order;
}

std::int64_t EpochOrder::at(std::int64_t epoch, std::int64_t position) {
  if (epoch_ != epoch) {
    if (is_listed_) {
      list_ = shuffled_order(count_, seed_, epoch);
    } else {
      std::ranges::generate(keys_, engine_of_epoch(seed_, epoch));
    }
    epoch_ = epoch;
  }
  if (is_listed_) return list_[position];
  const auto count = static_cast<std::uint64_t>(count_);
  const auto half = static_cast<unsigned>((std::bit_width(count - 1) + 1) / 2);
  // Following its cycle past the numbers that are too large keeps it one to one on the others.
  std::uint64_t example = permuted(static_cast<std::uint64_t>(position), half, keys_);
  while (example >= count) example = permuted(example, half, keys_);
  return static_cast<std::int64_t>(example);
}

}  // namespace gyre
