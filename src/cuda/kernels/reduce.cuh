// Folds the middle axis of [outer, count, inner] by COMBINE from START, into [outer, gridDim.y, inner]. The order is
// fixed, so the same sizes give the same bits. Needs the type T.
struct Arguments {
  T* result;
  const T* terms;
  Index term_stride;
  Index outer, count, inner;
  // The threads of a block along the inner and the middle axis; both are powers of two.
  Index across, along;
  Index adds;
};

extern "C" __global__ void __launch_bounds__(256) kernel(const Arguments p) {
  __shared__ T partial[256];
  const unsigned across = p.across, along = p.along, tiles = (p.inner + across - 1) / across;
  const unsigned lane = threadIdx.x / across % along;
  const Index column = Index(blockIdx.x % tiles) * across + threadIdx.x % across;
  const Index outer = Index(blockIdx.x / tiles) * (256 / (across * along)) + threadIdx.x / (across * along);
  const bool is_inside = outer < p.outer && column < p.inner;

  T total = START;
  if (is_inside) {
    const T* terms = p.terms + outer * p.count * p.term_stride + column;
    const Index first = Index(blockIdx.y) * along + lane, step = Index(gridDim.y) * along;
#pragma unroll 4
    for (Index i = first; i < p.count; i += step) total = COMBINE(total, terms[i * p.term_stride]);
  }
  for (unsigned half = along / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) partial[threadIdx.x] = total;
    __syncthreads();
    if (lane < half) total = COMBINE(total, partial[threadIdx.x + half * across]);
  }
  if (!is_inside || lane != 0) return;
  T& result = p.result[(outer * gridDim.y + blockIdx.y) * p.inner + column];
  result = p.adds ? COMBINE(result, total) : total;
}
