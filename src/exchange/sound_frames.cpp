#include "exchange/sound_frames.hpp"

#include <cmath>
#include <numbers>

#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

/// The transform is a matrix, which every runtime can multiply by. At this size it takes 256 MiB.
constexpr std::int64_t max_transform_size = 8192;

double angle(std::int64_t part, std::int64_t whole) {
  return 2 * std::numbers::pi * static_cast<double>(part % whole) / static_cast<double>(whole);
}

}  // namespace

SoundFrames::SoundFrames(const LogMelDetails& analysis)
    : analysis_(analysis), window_(analysis.window), hop_(analysis.hop), transform_size_(analysis.transform_size) {
  if (hop_ < 1 || window_ < 1 || window_ > transform_size_ || transform_size_ > max_transform_size) {
    fail<InputError>("the sound's frames cannot be exported: they have ", window_, " samples, and may have ",
                     max_transform_size, R"( at most; lower the data's "window_seconds")");
  }
}

Expr SoundFrames::log_mel(const Expr& windows) const {
  // Each frequency has a real part and an imaginary one.
  const std::int64_t parts = transform_size_ + 2;
  std::vector<float> transform;
  for (std::int64_t sample = 0; sample < window_; ++sample) {
    const double hann = 0.5 - 0.5 * std::cos(angle(sample, window_));
    for (std::int64_t part = 0; part < parts; ++part) {
      const double phase = angle(part / 2 * sample, transform_size_);
      transform.push_back(static_cast<float>(hann * (part % 2 == 0 ? std::cos(phase) : std::sin(phase))));
    }
  }
  const std::vector<LogMelDetails::Band>& bands = analysis_.bands;
  std::vector<float> filters;
  for (const LogMelDetails::Band& band : bands) {
    for (std::int64_t part = 0; part < parts; ++part) {
      const std::int64_t index = part / 2 - band.first_bin;
      filters.push_back(index >= 0 && index < std::ssize(band.weights) ? static_cast<float>(band.weights[index]) : 0);
    }
  }
  Graph& graph = windows.graph();
  const Expr spectrum = matmul(windows, graph.constant(Tensor::of({window_, parts}, transform)));
  const Expr power = linear(square(spectrum), graph.constant(Tensor::of({std::ssize(bands), parts}, filters)));
  return log(power + analysis_.silence);
}

SoundFrames::Frames SoundFrames::of_recording(const Expr& samples, const Expr& lengths) const {
  Graph& graph = samples.graph();
  const Dim frames = 1 + (maximum(samples.shape(0), window_) - window_ + hop_ - 1) / hop_;
  const Expr indices = expand_dims(graph.iota(int64, frames) * hop_, 1) + graph.iota(int64, window_);
  return {log_mel(transpose(gather(pad(samples, 0, 0, window_ + hop_), indices))),
          select(lengths > 0, 1 + (maximum(lengths, window_) - window_ + hop_ - 1) / hop_, 0)};
}

SoundFrames::Frames SoundFrames::of_stream(const Expr& samples, const Expr& lengths, State& state) const {
  Graph& graph = samples.graph();
  const Dim& batch = samples.shape(1);
  const Dim width = window_ + samples.shape(0);
  const Expr joined = reshape(concat(state.samples, transpose(samples)), {batch * width});
  const Expr rows = expand_dims(graph.iota(int64, batch), 1) * graph.value_of(width);
  const auto windows_from = [&](const Expr& starts) {
    // Only a frame that is padding can run past its row's end.
    return gather(joined, rows + minimum(starts + graph.iota(int64, window_), graph.value_of(width - 1)));
  };
  const Expr added = expand_dims(cast(lengths, int64), 1);
  const Expr waiting = cast(state.waiting, int64);
  const Expr counts = maximum((waiting + added - window_ + hop_) / hop_, 0);
  const Dim frames = (samples.shape(0) + hop_ - 1) / hop_;
  const Expr starts = reshape(graph.iota(int64, frames) * hop_, {frames, 1, 1}) + (window_ - waiting);
  state = {windows_from(added), cast(waiting + added - counts * hop_, float32)};
  return {log_mel(windows_from(starts)), cast(squeeze(counts, 1), int32)};
}

}  // namespace gyre
