#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gyre {

struct DecodeOptions {
  /// The hypotheses that are kept at each step, up to 1000. 1 is greedy decoding.
  std::int64_t beam_size = 1;
  /// How many of them are given, up to `beam_size`.
  std::int64_t best = 1;
};

struct Hypothesis {
  /// Positions in the target's labels.
  std::vector<std::int32_t> tokens;
  std::string text;
  /// The logarithm of its probability, as far as the search found it.
  double score = 0;
};

}  // namespace gyre
