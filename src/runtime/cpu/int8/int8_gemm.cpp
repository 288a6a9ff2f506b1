#include "runtime/cpu/int8/int8_gemm.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#include <sys/auxv.h>
#endif

// The functions between these two may use the given instructions, and are called only on a processor that has them.
#define GYRE_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define GYRE_BEGIN_TARGET(features) \
  GYRE_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define GYRE_END_TARGET GYRE_PRAGMA(clang attribute pop)
#else
#define GYRE_BEGIN_TARGET(features) GYRE_PRAGMA(GCC push_options) GYRE_PRAGMA(GCC target(features))
#define GYRE_END_TARGET GYRE_PRAGMA(GCC pop_options)
#endif

// NOLINTBEGIN(readability-duplicate-include): the shared part is compiled once for each instruction set.
namespace gyre::cpu {
namespace {

struct Int8Tile {
  /// The depth, in words of four bytes.
  std::int64_t quads;
  std::int64_t columns;
  /// The rounded inputs. Each row's scale is the word before it.
  const float* rows;
  std::int64_t row_stride;
  const float* panel;
  std::int64_t prefetch_distance;
  const float* addend;
  std::int64_t addend_stride;
  float* out;
  std::int64_t out_stride;
};

namespace portable {

constexpr const char* name = "portable";
constexpr int lanes = 4, panel_vectors = 2, tile_rows = 2, input_offset = 0;
using Ints [[gnu::vector_size(16)]] = std::int32_t;
using Floats [[gnu::vector_size(16)]] = float;

inline void add_dots(Ints& sums, Ints inputs, Ints weights) {
  for (const int shift : {0, 8, 16, 24}) sums += (inputs << shift >> 24) * (weights << shift >> 24);
}

inline void store_rounded(Floats x, std::uint8_t* bytes) {
  for (int lane = 0; lane < lanes; ++lane) bytes[lane] = static_cast<std::uint8_t>(std::lrint(x[lane]));
}

#include "runtime/cpu/int8/int8_gemm-inl.hpp"

}  // namespace portable

#ifdef __x86_64__

GYRE_BEGIN_TARGET("avx512f,avx512bw,avx512vnni")
namespace avx512_vnni {

constexpr const char* name = "AVX-512 VNNI";
constexpr int lanes = 16, panel_vectors = 4, tile_rows = 6, input_offset = 128;
using Ints [[gnu::vector_size(64)]] = std::int32_t;
using Floats [[gnu::vector_size(64)]] = float;

/// With the intrinsic, GCC copies each sum to another register and back.
inline void add_dots(Ints& sums, Ints inputs, Ints weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
}

inline void store_rounded(Floats x, std::uint8_t* bytes) {
  const Ints integers = reinterpret_cast<Ints>(_mm512_maskz_cvtps_epi32(0xffff, x)) + input_offset;
  _mm512_mask_cvtepi32_storeu_epi8(bytes, 0xffff, reinterpret_cast<__m512i>(integers));
}

#include "runtime/cpu/int8/int8_gemm-inl.hpp"

}  // namespace avx512_vnni
GYRE_END_TARGET

GYRE_BEGIN_TARGET("avx2,fma")
namespace ymm {

constexpr int lanes = 8, panel_vectors = 2;
using Ints [[gnu::vector_size(32)]] = std::int32_t;
using Floats [[gnu::vector_size(32)]] = float;

inline void store_with_offset(Floats x, char offset, std::uint8_t* bytes) {
  const __m256i words = _mm256_cvtps_epi32(x);
  const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  _mm_storeu_si64(bytes, _mm_add_epi8(_mm_packs_epi16(halves, halves), _mm_set1_epi8(offset)));
}

namespace avx_vnni {

constexpr const char* name = "AVX-VNNI";
constexpr int tile_rows = 6, input_offset = 128;

inline void add_dots(Ints& sums, Ints inputs, Ints weights) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
}

inline void store_rounded(Floats x, std::uint8_t* bytes) { store_with_offset(x, -input_offset, bytes); }

#include "runtime/cpu/int8/int8_gemm-inl.hpp"

}  // namespace avx_vnni

namespace avx2 {

constexpr const char* name = "AVX2";
constexpr int tile_rows = 4, input_offset = 0;

/// The instruction multiplies unsigned by signed bytes, and adds pairs in 16 bits, where it saturates. With the sign
/// moved from the weight to the input, a pair is at most 2 * 127 * 127, which fits.
inline void add_dots(Ints& sums, Ints inputs, Ints weights) {
  const auto w = reinterpret_cast<__m256i>(weights);
  const __m256i pairs =
      _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(reinterpret_cast<__m256i>(inputs), w));
  asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
}

inline void store_rounded(Floats x, std::uint8_t* bytes) { store_with_offset(x, input_offset, bytes); }

#include "runtime/cpu/int8/int8_gemm-inl.hpp"

}  // namespace avx2
}  // namespace ymm
GYRE_END_TARGET

bool has_avx_vnni() {
  std::array<unsigned, 4> registers{};
  auto& [a, b, c, d] = registers;
  return __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & bit_AVXVNNI) != 0;
}

#elif defined(__aarch64__)

namespace arm {

constexpr int lanes = 4, panel_vectors = 4, input_offset = 0;
using Ints = int32x4_t;
using Floats = float32x4_t;

inline void store_rounded(Floats x, std::uint8_t* bytes) {
  const int16x4_t halves = vmovn_s32(vcvtnq_s32_f32(x));
  const std::int32_t four = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(halves, halves))), 0);
  std::memcpy(bytes, &four, sizeof four);
}

#ifdef __clang__
GYRE_BEGIN_TARGET("dotprod")
#else
GYRE_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
namespace dot_product {

constexpr const char* name = "NEON dot product";
constexpr int tile_rows = 5;

inline void add_dots(Ints& sums, Ints inputs, Ints weights) {
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(inputs), "w"(weights));
}

#include "runtime/cpu/int8/int8_gemm-inl.hpp"

}  // namespace dot_product
GYRE_END_TARGET

namespace neon {

constexpr const char* name = "NEON";
constexpr int tile_rows = 4;

inline void add_dots(Ints& sums, Ints inputs, Ints weights) {
  const int8x16_t x = vreinterpretq_s8_s32(inputs);
  const int8x16_t w = vreinterpretq_s8_s32(weights);
  sums = vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(w)), vmull_high_s8(x, w)));
}

#include "runtime/cpu/int8/int8_gemm-inl.hpp"

}  // namespace neon
}  // namespace arm

#endif

}  // namespace

std::vector<Int8Gemm> supported_int8_gemms() {
  std::vector<Int8Gemm> all;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni")) all.push_back(avx512_vnni::gemm);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (has_avx_vnni()) all.push_back(ymm::avx_vnni::gemm);
    all.push_back(ymm::avx2::gemm);
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) all.push_back(arm::dot_product::gemm);
  all.push_back(arm::neon::gemm);
#endif
  all.push_back(portable::gemm);
  return all;
}

}  // namespace gyre::cpu
// NOLINTEND(readability-duplicate-include)
