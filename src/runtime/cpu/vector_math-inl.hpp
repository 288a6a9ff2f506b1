// Compiled once for each vector target, so it has Highway's include guard and not `#pragma once`.
#if defined(GYRE_RUNTIME_CPU_VECTOR_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GYRE_RUNTIME_CPU_VECTOR_MATH_INL_HPP
#undef GYRE_RUNTIME_CPU_VECTOR_MATH_INL_HPP
#else
#define GYRE_RUNTIME_CPU_VECTOR_MATH_INL_HPP
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(Floats()));

#if HWY_IS_TSAN
__attribute__((no_sanitize("thread"))) inline void copy_unseen(const volatile float* from, float* to, int count) {
  for (int i = 0; i < count; ++i) to[i] = from[i];
}
#endif

/// Loads a vector that may reach past the end of its line, into another thread's rows. No result uses those lanes, so
/// the thread sanitizer is shown only the first.
template <class D>
HWY_INLINE hn::Vec<D> load_overhanging(D d, const float* from) {
#if HWY_IS_TSAN
  float all[lanes] = {*from};
  copy_unseen(from + 1, all + 1, static_cast<int>(hn::MaxLanes(d)) - 1);
  return hn::LoadU(d, all);
#else
  return hn::LoadU(d, from);
#endif
}

/// Stores the first `count` lanes, and touches no other memory.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> v, D d, std::int64_t count, float* to) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  hn::BlendedStore(v, hn::FirstN(d, static_cast<std::size_t>(count)), d, to);
#else
  HWY_ALIGN float all[lanes];
  hn::Store(v, d, all);
  for (std::int64_t i = 0; i < lanes && i < count; ++i) to[i] = all[i];
#endif
}

/// Leaves NaN as it is.
template <class D>
HWY_INLINE hn::Vec<D> limit(D d, hn::Vec<D> x, float low, float high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  // These instructions give their second operand if either is NaN.
  return hn::Min(hn::Set(d, high), hn::Max(hn::Set(d, low), x));
#else
  x = hn::IfThenElse(hn::Lt(x, hn::Set(d, low)), hn::Set(d, low), x);
  return hn::IfThenElse(hn::Gt(x, hn::Set(d, high)), hn::Set(d, high), x);
#endif
}

/// Writes e^x as scale (1 + rest), where scale is a power of two times 2^-Shift. The polynomial is a weighted
/// least-squares fit at Chebyshev nodes, within 2e-8 of e^r - 1 relatively for |r| <= ln(2) / 2.
template <int Shift = 0, class D>
HWY_INLINE void split_exponential(D d, hn::Vec<D> x, hn::Vec<D>& scale, hn::Vec<D>& rest) {
  const hn::RebindToSigned<D> di;
  // Adding this rounds to an integer, and leaves the biased exponent in the low bits.
  const auto rounder = hn::Set(d, 0x1.8p23F + 127 - Shift);
  const auto shifted = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  const auto n = hn::Sub(shifted, rounder);
  const auto r = hn::NegMulAdd(n, hn::Set(d, -2.12194440e-4F), hn::NegMulAdd(n, hn::Set(d, 0.693359375F), x));
  const auto r2 = hn::Mul(r, r);
  const auto low = hn::MulAdd(r, hn::Set(d, 0.166665405F), hn::Set(d, 0.5F));
  const auto high =
      hn::MulAdd(r2, hn::Set(d, 0.00139412156F), hn::MulAdd(r, hn::Set(d, 0.00836682785F), hn::Set(d, 0.0416663513F)));
  rest = hn::MulAdd(r2, hn::MulAdd(r2, high, low), r);
  scale = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(di, shifted)));
}

template <class D>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  hn::Vec<D> half_scale;
  hn::Vec<D> rest;
  // Halved, so that the largest results have a scale that fits. At the limits it is 0 and then overflows.
  split_exponential<1>(d, limit(d, x, -87.4F, 89.0F), half_scale, rest);
  const auto two = hn::Set(d, 2.0F);
  return hn::Mul(half_scale, hn::MulAdd(rest, two, two));
}

template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> x) {
  hn::Vec<D> scale;
  hn::Vec<D> rest;
  split_exponential(d, limit(d, hn::Neg(x), -30.0F, 88.0F), scale, rest);
  const auto one = hn::Set(d, 1.0F);
  return hn::Div(one, hn::MulAdd(scale, rest, hn::Add(scale, one)));
}

/// From e^2x - 1, which keeps its relative accuracy near 0.
template <class D>
HWY_INLINE hn::Vec<D> tanh(D d, hn::Vec<D> x) {
  hn::Vec<D> scale;
  hn::Vec<D> rest;
  split_exponential(d, limit(d, hn::Add(x, x), -20.0F, 20.0F), scale, rest);
  const auto one = hn::Set(d, 1.0F);
  return hn::Div(hn::MulAdd(scale, rest, hn::Sub(scale, one)), hn::MulAdd(scale, rest, hn::Add(scale, one)));
}

/// Calls a scalar function for each element: for functions, or arguments, too rare to be worth a vector form.
template <class D>
HWY_NOINLINE hn::Vec<D> by_lane(D d, hn::Vec<D> a, float (*function)(float)) {
  HWY_ALIGN float x[lanes];
  hn::Store(a, d, x);
  for (std::size_t i = 0; i < hn::Lanes(d); ++i) x[i] = function(x[i]);
  return hn::Load(d, x);
}

template <class D>
HWY_NOINLINE hn::Vec<D> by_lane(D d, hn::Vec<D> a, hn::Vec<D> b, float (*function)(float, float)) {
  HWY_ALIGN float x[lanes];
  HWY_ALIGN float y[lanes];
  hn::Store(a, d, x);
  hn::Store(b, d, y);
  for (std::size_t i = 0; i < hn::Lanes(d); ++i) x[i] = function(x[i], y[i]);
  return hn::Load(d, x);
}

/// Highway's logarithms hold only for finite, positive numbers. This completes the logarithm `y` of `x` with the rest.
template <class D>
HWY_INLINE hn::Vec<D> with_log_edges(D d, hn::Vec<D> x, hn::Vec<D> y) {
  const auto infinity = hn::Set(d, std::numeric_limits<float>::infinity());
  y = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(infinity), y);
  y = hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Set(d, std::numeric_limits<float>::quiet_NaN()), y);
  return hn::IfThenElse(hn::Lt(x, infinity), y, x);
}

template <class D>
HWY_INLINE hn::Vec<D> log(D d, hn::Vec<D> x) {
  // Arithmetic takes a denormal for zero during a call. Its bits, read as an integer, are the number times 2^149.
  const hn::RebindToSigned<D> di;
  const auto bits = hn::BitCast(di, hn::Abs(x));
  const auto denormal = hn::RebindMask(d, hn::Lt(bits, hn::Set(di, 1 << 23)));
  x = hn::IfThenElse(denormal, hn::CopySignToAbs(hn::ConvertTo(d, bits), x), x);
  const auto excess = hn::IfThenElseZero(denormal, hn::Set(d, static_cast<float>(149 * std::numbers::ln2)));
  return with_log_edges(d, x, hn::Sub(hn::Log(d, x), excess));
}

template <class D>
HWY_INLINE hn::Vec<D> log1p(D d, hn::Vec<D> x) {
  return with_log_edges(d, hn::Add(x, hn::Set(d, 1.0F)), hn::Log1p(d, x));
}

/// Highway's sine and cosine hold up to 39000. The C library takes larger arguments, infinities and NaN, and only
/// those, so that no element's result depends on its neighbours.
template <bool Cosine, class D>
HWY_INLINE hn::Vec<D> sine_or_cosine(D d, hn::Vec<D> x) {
  const auto in_range = hn::Le(hn::Abs(x), hn::Set(d, 39000.0F));
  const auto safe = hn::IfThenElseZero(in_range, x);
  // The polynomial may pass 1 by a rounding, which would make NaN of sqrt(1 - y y).
  auto y = limit(d, Cosine ? hn::Cos(d, safe) : hn::Sin(d, safe), -1.0F, 1.0F);
  // Here the first term of the series is the rounded result, which keeps cos(0) = 1 and the sign of a zero.
  y = hn::IfThenElse(hn::Lt(hn::Abs(x), hn::Set(d, 0x1p-12F)), Cosine ? hn::Set(d, 1.0F) : x, y);
  if (HWY_LIKELY(hn::AllTrue(d, in_range))) return y;
  return hn::IfThenElse(in_range, y, by_lane(d, x, Cosine ? cosf : sinf));
}

template <class D>
HWY_INLINE hn::Vec<D> sin(D d, hn::Vec<D> x) {
  return sine_or_cosine<false>(d, x);
}

template <class D>
HWY_INLINE hn::Vec<D> cos(D d, hn::Vec<D> x) {
  return sine_or_cosine<true>(d, x);
}

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
