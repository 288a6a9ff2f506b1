// What every kernel starts with. An elementwise op `name` is the function `op_name`; device/prelude.hpp
// adds those of core/ops/elementwise.inc.
using Index = long long;
using float32 = float;
using float64 = double;
using int32 = int;
using int64 = long long;
using Bits = unsigned long long;

#define INLINE __device__ __forceinline__
#define ANY          \
  template <class T> \
  INLINE

template <class T>
constexpr bool is_floating = T(0.5) != T(0) && T(0.5) != T(1);

ANY T op_negate(T x) {
  if constexpr (is_floating<T>)
    return -x;
  else
    return T(0 - Bits(x));
}
ANY T op_abs(T x) {
  if constexpr (is_floating<T>)
    return fabs(x);
  else
    return x < 0 ? op_negate(x) : x;
}
ANY T op_sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x; }
ANY bool op_logical_not(T x) { return x == T(0); }

// Integers wrap around.
ANY T op_add(T a, T b) {
  if constexpr (is_floating<T>)
    return a + b;
  else
    return T(Bits(a) + Bits(b));
}
ANY T op_subtract(T a, T b) {
  if constexpr (is_floating<T>)
    return a - b;
  else
    return T(Bits(a) - Bits(b));
}
ANY T op_multiply(T a, T b) {
  if constexpr (is_floating<T>)
    return a * b;
  else
    return T(Bits(a) * Bits(b));
}
ANY T op_divide(T a, T b) { return a / b; }
ANY T op_floor_divide(T a, T b) {
  if (b == 0 || b == -1) return op_multiply(a, b);  // Another kernel reports the zero.
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
ANY T op_maximum(T a, T b) { return a > b || a != a ? a : b; }
ANY T op_minimum(T a, T b) { return a < b || a != a ? a : b; }
ANY bool op_less(T a, T b) { return a < b; }
ANY bool op_less_equal(T a, T b) { return a <= b; }
ANY bool op_equal(T a, T b) { return a == b; }
ANY bool op_logical_and(T a, T b) { return a != T(0) && b != T(0); }
ANY bool op_logical_or(T a, T b) { return a != T(0) || b != T(0); }
template <class C, class T>
INLINE T op_select(C condition, T a, T b) {
  return condition != C(0) ? a : b;
}

// Numbers beyond an integer type saturate, and NaN gives 0.
template <class To, class From>
INLINE To op_cast(From x) {
  if constexpr (!is_floating<To> && sizeof(To) > 1 && (is_floating<From> || sizeof(From) > sizeof(To))) {
    constexpr To largest = To(~Bits(0) >> (65 - 8 * sizeof(To)));
    return x != x ? To(0) : x >= From(largest) ? largest : x <= From(-largest - 1) ? -largest - 1 : To(x);
  } else {
    return To(x);
  }
}

ANY T lowest() {
  if constexpr (is_floating<T>)
    return T(__int_as_float(0xff800000));
  else
    return T(Bits(1) << (8 * sizeof(T) - 1));
}

struct Philox {
  unsigned word[4];
};

// Salmon, Moraes, Dror and Shaw's Philox4x32, of ten rounds.
INLINE Philox philox(Philox counter, int64 key) {
  unsigned low = unsigned(key), high = unsigned(Bits(key) >> 32);
#pragma unroll
  for (int round = 0; round < 10; ++round, low += 0x9E3779B9, high += 0xBB67AE85) {
    const unsigned* c = counter.word;
    counter = Philox{{__umulhi(0xCD9E8D57, c[2]) ^ c[1] ^ low, 0xCD9E8D57 * c[2],
                      __umulhi(0xD2511F53, c[0]) ^ c[3] ^ high, 0xD2511F53 * c[0]}};
  }
  return counter;
}

INLINE int64 op_mix_key(int64 key, int64 number) {
  const Philox bits = philox({{unsigned(number), unsigned(Bits(number) >> 32), 0, 0}}, key);
  return int64(Bits(bits.word[0]) << 32 | bits.word[1]);
}

INLINE Index thread_in_grid() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }
