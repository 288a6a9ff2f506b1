#include "data/audio/spectrum.hpp"

#include <algorithm>
#include <armadillo>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

namespace gyre {
namespace {

constexpr double silence = 1e-8;

std::int64_t power_of_two_from(std::int64_t size) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(size, 4))));
}

std::vector<float> periodic_hann(std::int64_t size) {
  std::vector<float> window(size);
  for (std::int64_t i = 0; i < size; ++i) {
    const double turns = static_cast<double>(i) / static_cast<double>(size);
    window[i] = static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * turns));
  }
  return window;
}

/// The spectra of `count` windowed stretches of a signal, outside which there is silence.
class ShortTimeTransform {
 public:
  struct Frames {
    std::int64_t size;
    std::int64_t start;
    std::int64_t hop;
    std::int64_t count;
  };

  ShortTimeTransform(std::span<const float> samples, std::span<const float> window, const Frames& frames)
      : samples_(samples), window_(window), left_(frames) {}

  /// It is valid until the next call.
  const std::complex<float>* next() {
    if (taken_ == spectra_.n_cols) transform_several();
    return spectra_.colptr(taken_++);
  }

 private:
  /// Several at once, since Armadillo makes its table of sines anew for each call.
  void transform_several() {
    const std::int64_t count = std::min(left_.count, std::clamp<std::int64_t>((1 << 20) / left_.size, 1, 32));
    arma::fmat frames(left_.size, count, arma::fill::zeros);
    for (std::int64_t frame = 0; frame < count; ++frame, left_.start += left_.hop, --left_.count) {
      const std::int64_t end = std::min(std::ssize(window_), std::ssize(samples_) - left_.start);
      for (std::int64_t i = std::max<std::int64_t>(0, -left_.start); i < end; ++i)
        frames.at(i, frame) = window_[i] * samples_[left_.start + i];
    }
    spectra_ = arma::fft(frames);
    taken_ = 0;
  }

  std::span<const float> samples_;
  std::span<const float> window_;
  Frames left_;
  arma::cx_fmat spectra_;
  arma::uword taken_ = 0;
};

double mel_of(double hertz) { return 2595 * std::log10(1 + hertz / 700); }
double hertz_of(double mel) { return 700 * (std::pow(10, mel / 2595) - 1); }

/// That of the linear filter which best turns `input` into `output`. Negative lags wrap around to the end.
std::vector<float> impulse_response(std::span<const float> input, std::span<const float> output, std::int64_t size) {
  const std::vector<float> window = periodic_hann(size);
  const std::int64_t hop = size / 2;
  const ShortTimeTransform::Frames frames{size, -hop, hop, 1 + (std::ssize(input) + hop - 1) / hop};
  ShortTimeTransform inputs(input, window, frames);
  ShortTimeTransform outputs(output, window, frames);
  std::vector<std::complex<double>> cross(size / 2 + 1);
  std::vector<double> power(cross.size());
  for (std::int64_t frame = 0; frame < frames.count; ++frame) {
    const std::complex<float>* x = inputs.next();
    const std::complex<float>* y = outputs.next();
    for (std::size_t bin = 0; bin < cross.size(); ++bin) {
      cross[bin] += y[bin] * std::conj(x[bin]);
      power[bin] += std::norm(x[bin]);
    }
  }
  // Where the input has next to no power, the output holds only distortion and noise.
  const double floor = 1e-3 * std::reduce(power.begin(), power.end()) / static_cast<double>(power.size()) + 1e-30;
  arma::cx_fmat response(size, 1, arma::fill::zeros);
  for (std::size_t bin = 1; bin < cross.size(); ++bin) {
    response[bin] = cross[bin] / (power[bin] + floor);
    response[size - bin] = std::conj(response[bin]);
  }
  return arma::conv_to<std::vector<float>>::from(arma::real(arma::cx_fmat(arma::ifft(response))));
}

}  // namespace

LogMel::LogMel(const Settings& settings)
    : settings_(settings),
      transform_size_(power_of_two_from(settings.window)),
      window_(periodic_hann(settings.window)),
      bands_(settings.bands) {
  const double bin_width = static_cast<double>(settings.sample_rate) / static_cast<double>(transform_size_);
  const auto edge = [&](std::int64_t index) {
    return hertz_of(std::lerp(mel_of(settings.min_frequency), mel_of(settings.max_frequency),
                              static_cast<double>(index) / static_cast<double>(settings.bands + 1))) /
           bin_width;
  };
  for (std::int64_t index = 0; index < settings.bands; ++index) {
    const double low = edge(index);
    const double centre = edge(index + 1);
    const double high = edge(index + 2);
    Band& band = bands_[index];
    band.first_bin = static_cast<std::int64_t>(low) + 1;
    for (std::int64_t bin = band.first_bin; static_cast<double>(bin) < high && bin <= transform_size_ / 2; ++bin) {
      const auto at = static_cast<double>(bin);
      band.weights.push_back(std::min((at - low) / (centre - low), (high - at) / (high - centre)));
    }
  }
}

bool LogMel::has_empty_band() const {
  return std::ranges::any_of(bands_, [](const Band& band) { return band.weights.empty(); });
}

LargeVector<float> LogMel::frames(std::span<const float> samples) const {
  const std::int64_t beyond_first = std::max<std::int64_t>(0, std::ssize(samples) - settings_.window);
  const std::int64_t count = 1 + (beyond_first + settings_.hop - 1) / settings_.hop;
  LargeVector<float> rows;
  rows.reserve(count * settings_.bands);
  ShortTimeTransform transform(samples, window_, {transform_size_, 0, settings_.hop, count});
  for (std::int64_t frame = 0; frame < count; ++frame) {
    const std::complex<float>* spectrum = transform.next();
    for (const Band& band : bands_) {
      double power = silence;
      std::int64_t bin = band.first_bin;
      for (const double weight : band.weights) power += weight * std::norm(std::complex<double>(spectrum[bin++]));
      rows.push_back(static_cast<float>(std::log(power)));
    }
  }
  return rows;
}

LogMelDetails LogMel::details() const {
  return {.window = settings_.window,
          .hop = settings_.hop,
          .transform_size = transform_size_,
          .silence = silence,
          .bands = bands_};
}

std::optional<std::int64_t> find_delay(std::span<const float> input, std::span<const float> output,
                                       std::int64_t max_delay) {
  max_delay = std::min(max_delay, std::min(std::ssize(input), std::ssize(output)) / 2);
  const std::int64_t size = power_of_two_from(4 * max_delay);
  const std::vector<float> response = impulse_response(input, output, size);
  const auto strength = [&](std::int64_t lag) { return std::abs(response[(lag + size) % size]); };

  std::int64_t peak = 0;
  double energy = 0;
  for (std::int64_t lag = -max_delay; lag <= max_delay; ++lag) {
    if (strength(lag) > strength(peak)) peak = lag;
    energy += strength(lag) * strength(lag);
  }
  // Among unrelated sounds, the largest of so many lags is four or five times their root mean square.
  if (strength(peak) <= 8 * std::sqrt(energy / static_cast<double>(2 * max_delay + 1))) return std::nullopt;

  // A filter's response peaks after it begins. Shifting by the peak would put the effect before its cause, which no
  // causal model can learn, so this goes back to the beginning.
  constexpr std::int64_t longest_rise = 32;
  std::int64_t onset = std::max(peak - longest_rise, -max_delay);
  while (strength(onset) < 0.25F * strength(peak)) ++onset;
  // An input with no treble blurs the response to both sides, which is no sign that the output comes first.
  return peak >= 0 ? std::max<std::int64_t>(onset, 0) : onset;
}

}  // namespace gyre
