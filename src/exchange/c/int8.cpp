#include "exchange/c/int8.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/ops/int8.hpp"

namespace gyre::c {
namespace {

/// Lines are filled up with zeros to whole words, since the DSP instructions take four weights at once.
std::int64_t in_whole_words(std::int64_t bytes) { return (bytes + 3) / 4 * 4; }

struct StoredLines {
  /// `[lines, k]`
  Value bytes;
  /// `[lines, 1]`
  Value scales;
};

StoredLines store_lines(Code& code, const Tensor& weights) {
  const Int8Lines lines = quantize_lines(weights);
  const std::int64_t count = std::ssize(lines.scales);
  const std::int64_t depth = weights.shape().back();
  const std::int64_t stride = in_whole_words(depth);
  std::vector<std::int8_t> padded(count * stride);
  for (std::int64_t line = 0; line < count; ++line)
    std::copy_n(lines.values.begin() + line * depth, depth, padded.begin() + line * stride);
  const auto array = [](const std::string& name, const Sizes& shape) {
    return Value::in(std::make_shared<Buffer>(Buffer{name}), shape);
  };
  return {array(code.constants().add_bytes(padded), {count, stride}).sliced(1, 0, depth),
          array(code.constants().add(Tensor::of(lines.scales)), {count, 1})};
}

constexpr const char* word_aligned = R"(#ifdef __GNUC__
#define $_word_aligned __attribute__((aligned(4)))
#else
#define $_word_aligned
#endif
)";

constexpr const char* round_line =
    R"(/* Makes whole numbers from -127 to 127, and returns their scale. That is NaN unless all of x is finite. */
static float $_round_line(const float* x, int count, short* rounded) {
  $_bits largest, each;
  float factor;
  /* Magnitudes are in the order of their bits, and NaN's come last. */
  largest.real = 1e-30f;
  for (int i = 0; i < count; ++i) {
    each.real = x[i];
    each.whole &= 0x7FFFFFFFu;
    largest.whole = each.whole > largest.whole ? each.whole : largest.whole;
  }
  factor = 127.0f / largest.real;
  for (int i = 0; i < count; ++i) {
    /* The large term rounds it into the low bits. */
    const float scaled = x[i] * factor;
    each.real = scaled + 12583168.0f;
    rounded[i] = (short)((int)(each.whole & 511u) - 256);
  }
  for (int i = count; i % 4 != 0; ++i) rounded[i] = 0;
  return largest.whole < 0x7F800000u ? largest.real / 127.0f : $_not_a_number.real;
}
)";

constexpr const char* multiply_rounded =
    R"(/* y = weights x, where each line of weights has its own scale. `depth` is a multiple of 4. */
#if defined(__GNUC__) && defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN)
/* With the DSP instructions: sxtb16 widens two of a word's four bytes, and smlad adds two products. */
typedef int __attribute__((may_alias)) $_word;

static inline int $_add_four(int sum, int bytes, int even, int odd) {
  int pair;
  __asm__("sxtb16 %1, %2\n\tsmlad %0, %1, %3, %0\n\tsxtb16 %1, %2, ror #8\n\tsmlad %0, %1, %4, %0"
          : "+&r"(sum), "=&r"(pair)
          : "r"(bytes), "r"(even), "r"(odd));
  return sum;
}

/* Inlined, its loop would lose registers to the caller's. */
__attribute__((noinline)) static void $_multiply_rounded(short* x, float x_scale, int depth, const signed char* weights,
                                                         const float* scales, int width, float* y) {
  const $_word* const begin = (const $_word*)(const void*)x;
  const $_word* const end = begin + depth / 2;
  const $_word* line = (const $_word*)(const void*)weights;
  const int words = depth / 4;
  int j = 0;
  /* sxtb16 pairs the first byte with the third. */
  for (int k = 0; k < depth; k += 4) {
    const short second = x[k + 1];
    x[k + 1] = x[k + 2];
    x[k + 2] = second;
  }
  for (; j + 4 <= width; j += 4, line += 3 * words) {
    const $_word* at = begin;
    int a = 0, b = 0, c = 0, d = 0;
    do {
      a = $_add_four(a, line[0], at[0], at[1]);
      b = $_add_four(b, line[words], at[0], at[1]);
      c = $_add_four(c, line[2 * words], at[0], at[1]);
      d = $_add_four(d, line[3 * words], at[0], at[1]);
      ++line;
      at += 2;
    } while (at != end);
    y[j] = (float)a * scales[j] * x_scale;
    y[j + 1] = (float)b * scales[j + 1] * x_scale;
    y[j + 2] = (float)c * scales[j + 2] * x_scale;
    y[j + 3] = (float)d * scales[j + 3] * x_scale;
  }
  for (; j < width; ++j) {
    int sum = 0;
    for (const $_word* at = begin; at != end; at += 2) sum = $_add_four(sum, *line++, at[0], at[1]);
    y[j] = (float)sum * scales[j] * x_scale;
  }
}
#else
static void $_multiply_rounded(const short* x, float x_scale, int depth, const signed char* weights,
                               const float* scales, int width, float* y) {
  int j = 0;
  for (; j + 4 <= width; j += 4, weights += 4 * depth) {
    int a = 0, b = 0, c = 0, d = 0;
    for (int k = 0; k < depth; ++k) {
      a += weights[k] * x[k];
      b += weights[depth + k] * x[k];
      c += weights[2 * depth + k] * x[k];
      d += weights[3 * depth + k] * x[k];
    }
    y[j] = (float)a * scales[j] * x_scale;
    y[j + 1] = (float)b * scales[j + 1] * x_scale;
    y[j + 2] = (float)c * scales[j + 2] * x_scale;
    y[j + 3] = (float)d * scales[j + 3] * x_scale;
  }
  for (; j < width; ++j, weights += depth) {
    int sum = 0;
    for (int k = 0; k < depth; ++k) sum += weights[k] * x[k];
    y[j] = (float)sum * scales[j] * x_scale;
  }
}
#endif
)";

}  // namespace

Value write_int8_product(Code& code, const Value& input, const Tensor& weights) {
  const std::int64_t groups = input.shape[0];
  const std::int64_t depth = input.shape[2];
  const StoredLines lines = store_lines(code, weights);
  const std::int64_t width = lines.bytes.shape[0] / groups;
  const Value bytes = *lines.bytes.reshaped({groups, width, depth});
  const Value scales = *lines.scales.reshaped({groups, width});
  const Value x = input.is_stored() && input.reads[0].strides[2] == 1 ? input : code.copy(input);
  const std::string rounded = code.shorts(in_whole_words(depth));
  Value result = code.allocate(float32, {groups, input.shape[1], width});
  code.repeat(groups, [&](const std::string& group) {
    code.repeat(input.shape[1], [&](const std::string& row) {
      // Of a line's first element.
      const auto address = [&](const Value& value) { return '&' + code.element(value); };
      code.line(message("$_multiply_rounded(", rounded, ", $_round_line(", address(x.at(0, group).at(0, row)), ", ",
                        depth, ", ", rounded, "), ", in_whole_words(depth), ", ", address(bytes.at(0, group)), ", ",
                        address(scales.at(0, group)), ", ", width, ", ", address(result.at(0, group).at(0, row)),
                        ");"));
    });
  });
  return result;
}

Value int8_table(Code& code, const Tensor& table) {
  const StoredLines lines = store_lines(code, table);
  return *Value::combined(float32, lines.bytes.shape, "((float)# * #)", {lines.bytes, lines.scales})
              .reshaped(table.shape());
}

std::vector<Helper> int8_helpers() {
  return {{"$_word_aligned", word_aligned}, {"$_round_line(", round_line}, {"$_multiply_rounded(", multiply_rounded}};
}

}  // namespace gyre::c
