#pragma once

#include "core/signature/details.hpp"
#include "exchange/c/code.hpp"

namespace gyre::c {

/// The body of a C function that turns `samples` into one log-mel frame, `input`.
struct FrameBody {
  std::string text;
  /// A block that returns 1 unless the function is right.
  std::string self_test;
  std::int64_t self_test_bytes = 0;
  std::int64_t scratch_bytes = 0;
};

/// It uses a fast transform, since the matrix of `SoundFrames` would fill a small chip.
FrameBody write_frame(const LogMelDetails& analysis, Constants& constants);

}  // namespace gyre::c
