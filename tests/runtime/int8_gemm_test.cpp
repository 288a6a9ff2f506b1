// Holds each int8 GEMM that this processor can run to sums of 64-bit integers.
#include "runtime/cpu/int8/int8_gemm.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

namespace gyre::cpu {
namespace {

struct RoundedLine {
  std::vector<std::int64_t> integers;
  double scale;
};

RoundedLine rounded_line(const float* values, std::int64_t count) {
  float range = 1e-30F;
  for (std::int64_t i = 0; i < count; ++i) range = std::max(range, std::abs(values[i]));
  RoundedLine line{{}, range / 127};
  for (std::int64_t i = 0; i < count; ++i) line.integers.push_back(std::lrint(values[i] * (127 / range)));
  if (!std::all_of(values, values + count, [](float x) { return std::isfinite(x); })) line = {{}, std::nan("")};
  return line;
}

/// Rows have gaps between them, which must stay as they are.
void check_int8_gemms(std::int64_t rows, std::int64_t depth, std::int64_t columns, bool adds,
                      const std::function<float()>& input, const std::function<float()>& weight) {
  constexpr float untouched = 0.5F;
  std::vector<float> x(rows * (depth + 1), 1e9F);
  std::vector<float> w(columns * depth);
  for (std::int64_t row = 0; row < rows; ++row) std::generate_n(&x[row * (depth + 1)], depth, input);
  std::ranges::generate(w, weight);
  std::vector<RoundedLine> weights;
  for (std::int64_t column = 0; column < columns; ++column) weights.push_back(rounded_line(&w[column * depth], depth));
  const std::int64_t stride = columns + 3;
  std::vector<double> expected(rows * stride, untouched);
  for (std::int64_t row = 0; row < rows; ++row) {
    const RoundedLine line = rounded_line(&x[row * (depth + 1)], depth);
    for (std::int64_t column = 0; column < columns; ++column) {
      std::int64_t sum = 0;
      for (std::size_t k = 0; k < line.integers.size(); ++k) sum += line.integers[k] * weights[column].integers[k];
      expected[row * stride + column] =
          static_cast<double>(sum) * line.scale * weights[column].scale + (adds ? untouched : 0);
    }
  }

  static std::vector<float> scratch(int8_scratch_size, -1);
  for (const Int8Gemm& gemm : supported_int8_gemms()) {
    const std::int64_t words = int8_words_per_column(depth);
    std::vector<float> packed((columns + gemm.lanes - 1) / gemm.lanes * gemm.lanes * words);
    for (std::int64_t first = 0; first < columns; first += gemm.panel_width)
      gemm.pack_panel(&w[first * depth], depth, std::min(gemm.panel_width, columns - first), &packed[first * words]);
    std::vector<float> y(expected.size(), untouched);
    gemm.multiply({rows, depth, columns, x.data(), depth + 1, packed.data(), adds ? y.data() : nullptr, stride,
                   y.data(), stride, scratch.data()});
    for (std::size_t i = 0; i < y.size(); ++i) {
      const bool is_right = std::isnan(expected[i])
                                ? std::isnan(y[i])
                                : std::abs(y[i] - expected[i]) <= 4e-7 * (1 + std::abs(expected[i]));
      ASSERT_TRUE(is_right) << gemm.name << ", " << rows << " x " << depth << " x " << columns << ": element " << i
                            << " is " << y[i] << ", not " << expected[i];
    }
  }
}

TEST(Int8Gemm, EveryShapeOfTile) {
  std::mt19937 random(1);
  const auto any = [&] { return std::uniform_real_distribution<float>(-1, 1)(random); };
  for (const int rows : {1, 2, 3, 4, 5, 6, 13}) {
    for (const int depth : {1, 3, 8, 17, 70}) {
      for (const int columns : {1, 4, 7, 12, 16, 21, 32, 47, 64, 133})
        check_int8_gemms(rows, depth, columns, (rows + columns) % 2 == 0, any, any);
    }
  }
  check_int8_gemms(400, 601, 5, true, any, any);
}

TEST(Int8Gemm, TheLargestSumsNeitherSaturateNorOverflow) {
  for (const float x : {-1.0F, 1.0F}) {
    for (const float w : {-1.0F, 1.0F}) check_int8_gemms(2, 1 << 17, 2, false, [&] { return x; }, [&] { return w; });
  }
}

TEST(Int8Gemm, TiesZerosAndWhatIsNotFinite) {
  std::mt19937 random(2);
  const auto any = [&] { return std::uniform_real_distribution<float>(-1, 1)(random); };
  int count = 0;
  const auto halves = [&] { return count++ % 20 == 0 ? 127.0F : std::round(100 * any()) + 0.5F; };
  check_int8_gemms(5, 20, 9, false, halves, halves);
  check_int8_gemms(3, 20, 9, true, [] { return 0.0F; }, any);
  check_int8_gemms(3, 20, 9, true, any, [] { return 0.0F; });
  for (const float bad : {INFINITY, -INFINITY, NAN})
    check_int8_gemms(40, 19, 9, true, [&] { return ++count % 41 == 0 ? bad : any(); }, any);
}

}  // namespace
}  // namespace gyre::cpu
