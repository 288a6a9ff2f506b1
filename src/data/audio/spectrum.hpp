#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/signature/details.hpp"
#include "data/storage/large_vector.hpp"

namespace gyre {

/// The logarithms of the power in triangular bands that are evenly spaced on HTK's mel scale.
class LogMel {
 public:
  struct Settings {
    std::int64_t sample_rate = 0;
    /// In samples.
    std::int64_t window = 0;
    std::int64_t hop = 0;
    std::int64_t bands = 0;
    /// In hertz.
    double min_frequency = 0;
    double max_frequency = 0;
  };

  explicit LogMel(const Settings& settings);

  /// Whether some band is so narrow that it holds no frequency of the transform.
  bool has_empty_band() const;
  /// A row of `bands` numbers for each frame. Frames start at sample 0, and zeros fill the last.
  LargeVector<float> frames(std::span<const float> samples) const;
  /// All that another program needs to compute the same frames.
  LogMelDetails details() const;

 private:
  using Band = LogMelDetails::Band;

  Settings settings_;
  std::int64_t transform_size_;
  std::vector<float> window_;
  std::vector<Band> bands_;
};

/// The samples by which `output` lags `input`, within `max_delay` either way. Empty if no lag stands out.
std::optional<std::int64_t> find_delay(std::span<const float> input, std::span<const float> output,
                                       std::int64_t max_delay);

}  // namespace gyre
