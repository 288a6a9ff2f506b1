#pragma once

#include <memory>
#include <vector>

#include "data/audio/sound.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// A model's input and target with equally many frames.
struct SoundPair {
  Sound input;
  Sound target;
};

/// Recordings that are joined end to end.
struct SoundRing {
  /// Adds frames `begin` up to `end`. The targets of the first `warm_up` frames are left out.
  void add(const SoundPair& pair, std::int64_t begin, std::int64_t end, std::int64_t warm_up);

  SoundPair joined;
  /// The frames of each recording.
  std::vector<std::int64_t> lengths;
};

void transfer(Archive& archive, SoundRing& ring);

Sound excerpt(const Sound& sound, std::int64_t begin, std::int64_t end);

/// Each recording is a row, so that it is scored exactly as `predict` would run it.
std::shared_ptr<const Split> row_for_each_pair(SoundRing ring, std::int64_t steps, std::int64_t warm_up,
                                               bool with_lengths);

/// Equal rows share the ring, which turns by a new amount in each epoch.
std::shared_ptr<const Split> rows_around_pairs(SoundRing ring, std::int64_t steps, std::int64_t warm_up,
                                               std::int64_t rows, std::uint64_t seed);

}  // namespace gyre
