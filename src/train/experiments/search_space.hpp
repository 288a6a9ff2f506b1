#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gyre/core/options.hpp"

namespace gyre {

/// One option that `gyre tune` varies.
struct SearchRange {
  /// As for --set.
  std::string path;
  /// If there are none, the value lies from `low` to `high`.
  std::vector<Json> choices;
  double low = 0;
  double high = 0;
  bool is_whole = false;
  bool is_logarithmic = false;
};

/// Declares and reads a config's "search".
std::vector<SearchRange> read_search_space(const Options& config);

/// Objects of a value for each path, all different. There are fewer than `count` if the ranges hold no more. A greater
/// count starts with the same ones.
std::vector<Json> draw_trials(const std::vector<SearchRange>& space, std::int64_t count, std::uint64_t seed);

}  // namespace gyre
