// The first largest along the middle axis of [outer, count, inner], with a warp for each result. Needs the type T.
struct Arguments {
  int64* result;
  const T* values;
  Index results, count, inner;
};

INLINE bool beats(T x, T best) { return x > best || (x != x && best == best); }

extern "C" __global__ void kernel(const Arguments p) {
  const Index result = thread_in_grid() / 32;
  if (result >= p.results) return;
  const T* values = p.values + result / p.inner * p.inner * p.count + result % p.inner;
  Index position = 0;
  T best = values[0];
  for (Index i = threadIdx.x % 32; i < p.count; i += 32) {
    const T x = values[i * p.inner];
    if (beats(x, best)) best = x, position = i;
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    const T x = __shfl_xor_sync(~0U, best, distance);
    const Index i = __shfl_xor_sync(~0U, position, distance);
    if (beats(x, best) || (!beats(best, x) && i < position)) best = x, position = i;
  }
  if (threadIdx.x % 32 == 0) p.result[result] = position;
}
