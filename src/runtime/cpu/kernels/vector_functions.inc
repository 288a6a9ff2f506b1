// Functions of vectors that both the kernels and generated code use. They are written with Highway's operations: for
// the kernels `hn` is Highway itself, and for the generator it is codegen/tracing.hpp, which records them. Each has its
// own `limit`.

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
