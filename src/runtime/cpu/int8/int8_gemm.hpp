#pragma once

#include <cstdint>
#include <vector>

// The GEMM of int8 products, as core/ops/int8.hpp defines them. Highway 1.0 has no dot product of bytes, so each
// instruction set has a few functions of its own in int8_gemm.cpp. That file needs nothing else of Gyre.
namespace gyre::cpu {

/// `out = in weights + addend`. Strides count floats.
struct Int8Product {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  const float* in;
  std::int64_t in_stride;
  const float* weights;
  /// May be null, or `out` itself.
  const float* addend;
  std::int64_t addend_stride;
  float* out;
  std::int64_t out_stride;
  /// `int8_scratch_size` floats, for the rounded inputs.
  float* scratch;
};

/// Holds a row of the greatest depth.
constexpr std::int64_t int8_scratch_size = 48 << 10;

/// Weights are packed in panels of columns, the last of which is padded to a multiple of `lanes`. A panel has a 32-bit
/// word for each column in each of its lines:
///
///   the weights of inputs 0 to 3;  of inputs 4 to 7;  ...;  the scale;  what the sum starts from
constexpr std::int64_t int8_words_per_column(std::int64_t depth) { return (depth + 3) / 4 + 2; }

struct Int8Gemm {
  const char* name;
  std::int64_t lanes;
  std::int64_t panel_width;
  /// Rounds and packs one panel, from `columns` lines of `depth` weights.
  void (*pack_panel)(const float* lines, std::int64_t depth, std::int64_t columns, float* panel);
  void (*multiply)(const Int8Product& product);
};

/// Those that this processor can run, from the fastest to the portable one.
std::vector<Int8Gemm> supported_int8_gemms();

}  // namespace gyre::cpu
