// Compiled once for each vector target, so it has Highway's include guard and not `#pragma once`.
#if defined(GYRE_RUNTIME_CPU_KERNELS_REDUCTIONS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GYRE_RUNTIME_CPU_KERNELS_REDUCTIONS_INL_HPP
#undef GYRE_RUNTIME_CPU_KERNELS_REDUCTIONS_INL_HPP
#else
#define GYRE_RUNTIME_CPU_KERNELS_REDUCTIONS_INL_HPP
#endif

#include <algorithm>
#include <limits>

#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/kernels/vector_math-inl.hpp"

// Sums and maxima along the lines of a row, or down its columns. Sums keep several accumulators, to hide the latency of
// an addition.
HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {

template <bool OfProducts>
HWY_INLINE Vector add_term(Vector sum, const float* a, const float* b, std::int64_t i) {
  const Floats d;
  if constexpr (OfProducts) return hn::MulAdd(load_overhanging(d, a + i), load_overhanging(d, b + i), sum);
  return hn::Add(sum, load_overhanging(d, a + i));
}

template <bool OfProducts>
HWY_INLINE float sum_of_line(const float* a, const float* b, std::int64_t width) {
  const Floats d;
  Vector sum = hn::Zero(d);
  std::int64_t i = 0;
  if (width >= 4 * lanes) {
    Vector parts[3] = {sum, sum, sum};
    for (; i + 4 * lanes <= width; i += 4 * lanes) {
      sum = add_term<OfProducts>(sum, a, b, i);
      parts[0] = add_term<OfProducts>(parts[0], a, b, i + lanes);
      parts[1] = add_term<OfProducts>(parts[1], a, b, i + 2 * lanes);
      parts[2] = add_term<OfProducts>(parts[2], a, b, i + 3 * lanes);
    }
    sum = hn::Add(hn::Add(sum, parts[0]), hn::Add(parts[1], parts[2]));
  }
  for (; i + lanes <= width; i += lanes) sum = add_term<OfProducts>(sum, a, b, i);
  if (i < width) {
    sum = hn::IfThenElse(hn::FirstN(d, static_cast<std::size_t>(width - i)), add_term<OfProducts>(sum, a, b, i), sum);
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

inline void line_sum(const Call& call, std::int64_t cursor, std::int64_t rows) {
  float* out = call.out.at(cursor);
  const float* in = call.in[0].at(cursor);
  for (std::int64_t line = rows * call.lines; line > 0; --line, out += call.out.stride, in += call.in[0].stride)
    *out = sum_of_line<false>(in, in, call.width);
}

inline void line_max(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const Floats d;
  const Vector lowest = hn::Set(d, -std::numeric_limits<float>::infinity());
  const std::int64_t width = call.width;
  for (std::int64_t line = 0; line < rows * call.lines; ++line) {
    const float* in = call.in[0].at(cursor) + line * call.in[0].stride;
    Vector best = lowest;
    auto has_nan = hn::FirstN(d, 0);
    for (std::int64_t i = 0; i < width; i += lanes) {
      Vector x = load_overhanging(d, in + i);
      if (i + lanes > width) x = hn::IfThenElse(hn::FirstN(d, static_cast<std::size_t>(width - i)), x, lowest);
      best = hn::Max(best, x);
      has_nan = hn::Or(has_nan, hn::IsNaN(x));
    }
    call.out.at(cursor)[line * call.out.stride] =
        hn::AllFalse(d, has_nan) ? hn::GetLane(hn::MaxOfLanes(d, best)) : std::numeric_limits<float>::quiet_NaN();
  }
}

/// Sums `Count` vectors of columns from `column` on. The last may be cut short by the width.
template <int Count>
HWY_INLINE void sum_columns(const Call& call, std::int64_t cursor, std::int64_t lines, std::int64_t column) {
  const Floats d;
  const float* a = call.in[0].at(cursor) + column;
  Vector accumulators[Count];
  HWY_UNROLL(4)
  for (int v = 0; v < Count; ++v) accumulators[v] = hn::Zero(d);
  for (; lines > 0; --lines, a += call.in[0].stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < Count; ++v) accumulators[v] = hn::Add(accumulators[v], load_overhanging(d, a + v * lanes));
  }
  float* out = call.out.at(cursor) + column;
  HWY_UNROLL(4)
  for (int v = 0; v < Count; ++v, out += lanes, column += lanes) {
    const Vector sum = call.overwrite ? accumulators[v] : hn::Add(accumulators[v], load_overhanging(d, out));
    if (column + lanes <= call.width) {
      hn::StoreU(sum, d, out);
    } else {
      store_first(sum, d, call.width - column, out);
    }
  }
}

inline void column_sum(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const std::int64_t lines = rows * call.lines;
  if (call.width == 1 && call.in[0].stride == 1) {
    const float sum = sum_of_line<false>(call.in[0].at(cursor), call.in[0].at(cursor), lines);
    *call.out.at(cursor) = call.overwrite ? sum : *call.out.at(cursor) + sum;
    return;
  }
  std::int64_t column = 0;
  for (; column + 3 * lanes < call.width; column += 4 * lanes) sum_columns<4>(call, cursor, lines, column);
  for (; column + lanes < call.width; column += 2 * lanes) sum_columns<2>(call, cursor, lines, column);
  if (column < call.width) sum_columns<1>(call, cursor, lines, column);
}

inline void column_max(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const Floats d;
  for (std::int64_t column = 0; column < call.width; column += lanes) {
    Vector best = hn::Set(d, -std::numeric_limits<float>::infinity());
    for (std::int64_t line = 0; line < rows * call.lines; ++line) {
      best = larger_of(best, load_overhanging(d, call.in[0].at(cursor) + line * call.in[0].stride + column));
    }
    store_first(best, d, std::min(lanes, call.width - column), call.out.at(cursor) + column);
  }
}

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
