#include "exchange/c/sound.hpp"

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "core/graph/evaluate.hpp"
#include "core/messages/message.hpp"
#include "exchange/c/text.hpp"
#include "exchange/sound_frames.hpp"

namespace gyre::c {
namespace {

constexpr const char* frame_statements = R"(  $_scratch float real[size];
  $_scratch float imaginary[size];
  for (int i = 0, reversed = 0; i < size; ++i) {
    int bit = size / 2;
    real[reversed] = i < window ? hann[i] * samples[i] : 0.0f;
    imaginary[reversed] = 0.0f;
    for (; reversed & bit; bit /= 2) reversed ^= bit;
    reversed |= bit;
  }
  for (int half = 1; half < size; half *= 2) {
    for (int k = 0; k < half; ++k) {
      const float cosine = cosines[k * (size / 2 / half)];
      const float sine = sines[k * (size / 2 / half)];
      for (int a = k, b = k + half; b < size; a += 2 * half, b += 2 * half) {
        const float x = real[b] * cosine + imaginary[b] * sine;
        const float y = imaginary[b] * cosine - real[b] * sine;
        real[b] = real[a] - x;
        imaginary[b] = imaginary[a] - y;
        real[a] += x;
        imaginary[a] += y;
      }
    }
  }
  for (int band = 0; band < bands; ++band) {
    float power = 0.0f;
    for (int bin = bins[2 * band]; bin < bins[2 * band + 1]; ++bin)
      power += *weight++ * (real[bin] * real[bin] + imaginary[bin] * imaginary[bin]);
    input[band] = logf(power + silence);
  }
)";

/// `wave` at the first `count` of `period` even steps around the circle.
Tensor wave_table(std::int64_t count, std::int64_t period, double (*wave)(double)) {
  std::vector<float> values;
  for (std::int64_t i = 0; i < count; ++i)
    values.push_back(
        static_cast<float>(wave(2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(period))));
  return Tensor::of(values);
}

void add_self_test(const SoundFrames& frames, FrameBody& body) {
  std::minstd_rand random;
  std::vector<float> noise(frames.window());
  for (float& sample : noise) sample = static_cast<float>(random() % 129) / 64 - 1;
  Graph graph;
  const Tensor samples = Tensor::of({frames.window(), 1}, noise);
  const Expr length = graph.constant(Tensor::full(int32, {1}, static_cast<double>(frames.window())));
  const Expr frame = frames.of_recording(graph.constant(samples), length).values;
  const Tensor expected = evaluate({&frame, 1}, {})[0];
  body.self_test_bytes = 4 * (samples.size() + expected.size());
  body.self_test = message("  {\n    static const float samples[] = ", braced(literals(samples), "\n        "),
                           ";\n    static const float expected[] = ", braced(literals(expected), "\n        "),
                           ";\n    $_scratch float frame[", expected.size(), "];\n    $_frame(samples, frame);\n",
                           "    for (int i = 0; i < ", expected.size(), "; ++i) {\n",
                           "      if (!(fabsf(frame[i] - expected[i]) <= 1e-3f)) return 1;\n    }\n  }\n");
}

}  // namespace

FrameBody write_frame(const LogMelDetails& analysis, Constants& constants) {
  const SoundFrames frames(analysis);
  const std::int64_t size = analysis.transform_size;
  bool is_valid = size > 1 && std::has_single_bit(static_cast<std::uint64_t>(size));
  std::vector<std::int32_t> bins;
  std::vector<float> weights;
  for (const LogMelDetails::Band& band : analysis.bands) {
    const std::int64_t first = band.first_bin;
    const std::vector<double>& own = band.weights;
    is_valid = is_valid && first >= 0 && first <= size - std::ssize(own);
    if (!is_valid) break;
    bins.insert(bins.end(), {static_cast<std::int32_t>(first), static_cast<std::int32_t>(first + std::ssize(own))});
    for (const double weight : own) weights.push_back(static_cast<float>(weight));
  }
  if (!is_valid || weights.empty()) fail<InputError>("the model file's \"log_mel\" is damaged");

  FrameBody body{.scratch_bytes = 2 * size * 4};
  body.text = message("  enum { size = ", size, ", window = ", frames.window(), ", bands = ", bins.size() / 2,
                      " };\n  const float silence = ", literal(float32, analysis.silence), ";\n");
  const auto table = [&](const char* name, const Tensor& values) {
    body.text += message("  const ", type_name(values.dtype()), "* ", name, " = ", constants.add(values), ";\n");
  };
  table("hann", wave_table(frames.window(), frames.window(), [](double x) { return 0.5 - 0.5 * std::cos(x); }));
  table("cosines", wave_table(size / 2, size, [](double x) { return std::cos(x); }));
  table("sines", wave_table(size / 2, size, [](double x) { return std::sin(x); }));
  table("bins", Tensor::of(bins));
  table("weight", Tensor::of(weights));
  body.text += frame_statements;
  add_self_test(frames, body);
  return body;
}

}  // namespace gyre::c
