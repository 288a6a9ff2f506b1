// Compiled once for each vector target, so it has Highway's include guard and not `#pragma once`.
#if defined(GYRE_RUNTIME_CPU_KERNELS_VECTOR_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GYRE_RUNTIME_CPU_KERNELS_VECTOR_MATH_INL_HPP
#undef GYRE_RUNTIME_CPU_KERNELS_VECTOR_MATH_INL_HPP
#else
#define GYRE_RUNTIME_CPU_KERNELS_VECTOR_MATH_INL_HPP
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

template <class V>
HWY_INLINE V divide_in_range(V a, V b) {
  return hn::Div(a, b);
}

#include "runtime/cpu/kernels/vector_functions.inc"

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
