#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/storage/archive.hpp"
#include "data/warn.hpp"

namespace gyre {

inline constexpr std::array<std::string_view, 13> sound_extensions{
    ".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".aifc", ".oga", ".w64", ".rf64"};

struct Sound {
  std::int64_t sample_rate = 0;
  std::int64_t channels = 0;
  /// Frame after frame. Full scale is 1.
  LargeVector<float> samples;

  std::int64_t frames() const { return std::ssize(samples) / channels; }
  /// The mean of the channels.
  LargeVector<float> mono() const;
};

void transfer(Archive& archive, Sound& sound);

/// Any format of libsndfile. Throws `InputError` for a file with no samples, or with one that is not finite.
/// Warns of one that is cut short.
Sound read_sound(const std::string& path, const Warn& warn = ignore_warning);

/// The path of a recording's transcript: its own with ".txt", or with ".TXT" if only that exists.
std::string transcript_beside(const std::string& path);

/// As WAV of 32-bit floats, so that nothing is clipped or rounded. Whole or not at all.
void write_sound(const std::string& path, const Sound& sound);

/// Throws `InputError` unless the sound has the rate of `other`, such as "the model".
void require_sample_rate(const Sound& sound, const std::string& path, std::int64_t rate, const std::string& other);

}  // namespace gyre
