#pragma once

#include "core/signature/details.hpp"
#include "gyre/core/graph.hpp"

namespace gyre {

/// The log-mel analysis of `audio` data as ops, so that an exported model takes samples.
///
/// Samples are `[steps, batch]`, with zeros past their `lengths`.
class SoundFrames {
 public:
  struct Frames {
    /// `[frames, batch, bands]`
    Expr values;
    /// int32 `[batch]`
    Expr lengths;
  };
  /// What a stream keeps between calls. It starts as zeros.
  struct State {
    /// The latest `[batch, window]`.
    Expr samples;
    /// `[batch, 1]`: how many samples ago the next frame began.
    Expr waiting;
  };

  explicit SoundFrames(const LogMelDetails& analysis);

  std::int64_t window() const { return window_; }
  /// Zeros fill the last frame.
  Frames of_recording(const Expr& samples, const Expr& lengths) const;
  /// The frames that these samples complete.
  Frames of_stream(const Expr& samples, const Expr& lengths, State& state) const;

 private:
  /// Of windows `[frames, batch, window]`.
  Expr log_mel(const Expr& windows) const;

  LogMelDetails analysis_;
  std::int64_t window_;
  std::int64_t hop_;
  std::int64_t transform_size_;
};

}  // namespace gyre
