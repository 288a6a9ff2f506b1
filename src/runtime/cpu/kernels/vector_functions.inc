// Functions of vectors that both the kernels and generated code use. They are written with Highway's operations: for
// the kernels `hn` is Highway itself, and for the generator it is codegen/tracing.hpp, which records them. Each has its
// own `limit` and `divide_in_range`.

/// Writes e^(Factor x) as scale (1 + Factor rest), where scale is a power of two times 2^-Shift. The polynomial is a weighted
/// least-squares fit at Chebyshev nodes, within 2e-8 of e^r - 1 relatively for |r| <= ln(2) / 2. `Factor` is a power
/// of two or its negative, which the constants take in exactly. Unless `HasTails`, the error grows with |x|.
template <int Factor, int Shift, bool HasTails, class D>
HWY_INLINE void split_exponential(D d, hn::Vec<D> x, hn::Vec<D>& scale, hn::Vec<D>& rest) {
  const hn::RebindToSigned<D> di;
  constexpr float f = Factor, f2 = f * f, f4 = f2 * f2;
  // Adding this rounds to an integer, and leaves the biased exponent in the low bits.
  const auto rounder = hn::Set(d, 0x1.8p23F + 127 - Shift);
  const auto shifted = hn::MulAdd(x, hn::Set(d, f * 1.44269504F), rounder);
  const auto n = hn::Sub(shifted, rounder);
  auto r = hn::NegMulAdd(n, hn::Set(d, (HasTails ? 0.693359375F : 0.693147181F) / f), x);
  if (HasTails) r = hn::NegMulAdd(n, hn::Set(d, -2.12194440e-4F / f), r);
  const auto r2 = hn::Mul(r, r);
  const auto low = hn::MulAdd(r, hn::Set(d, f2 * 0.166665405F), hn::Set(d, f * 0.5F));
  const auto high = hn::MulAdd(r2, hn::Set(d, f4 * f * 0.00139412156F),
                               hn::MulAdd(r, hn::Set(d, f4 * 0.00836682785F), hn::Set(d, f2 * f * 0.0416663513F)));
  rest = hn::MulAdd(r2, hn::MulAdd(r2, high, low), r);
  scale = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(di, shifted)));
}

template <class D>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  hn::Vec<D> half_scale;
  hn::Vec<D> rest;
  // Halved, so that the largest results have a scale that fits. At the limits it is 0 and then overflows.
  split_exponential<1, 1, true>(d, limit(d, x, -87.4F, 89.0F), half_scale, rest);
  const auto two = hn::Set(d, 2.0F);
  return hn::Mul(half_scale, hn::MulAdd(rest, two, two));
}

template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> x) {
  hn::Vec<D> scale;
  hn::Vec<D> rest;
  split_exponential<-1, 0, true>(d, limit(d, x, -88.0F, 30.0F), scale, rest);
  const auto one = hn::Set(d, 1.0F);
  return divide_in_range(one, hn::NegMulAdd(scale, rest, hn::Add(scale, one)));
}

/// From e^2x - 1, which keeps its relative accuracy near 0.
template <class D>
HWY_INLINE hn::Vec<D> tanh(D d, hn::Vec<D> x) {
  hn::Vec<D> scale;
  hn::Vec<D> rest;
  // Where the exponential's error grows, the result is so near 1 that it does not show.
  split_exponential<2, 0, false>(d, limit(d, x, -10.0F, 10.0F), scale, rest);
  const auto half = hn::Set(d, 0.5F);
  return divide_in_range(hn::MulAdd(scale, rest, hn::MulAdd(scale, half, hn::Set(d, -0.5F))),
                 hn::MulAdd(scale, rest, hn::MulAdd(scale, half, half)));
}

/// NaN in either gives NaN.
template <class V>
HWY_INLINE V larger_of(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

template <class D, class Mask>
HWY_INLINE hn::Vec<D> as_flag(D d, Mask mask) {
  return hn::IfThenElseZero(hn::RebindMask(d, mask), hn::Set(d, 1.0F));
}

template <class D>
HWY_INLINE auto as_integers(D /*d*/, hn::Vec<D> x) {
  return hn::BitCast(hn::RebindToSigned<D>(), x);
}
