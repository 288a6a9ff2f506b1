// Adds [outer, count, inner] to rows of a table [outer, rows, inner], in a fixed order, which atomic sums would not
// keep. Passes 0 and 1 find where each row is first and last named; in pass 2, the block of the first does the sum.
// Needs the types T and I, of the values and the indices.
struct Arguments {
  T* table;
  const T* values;
  const I* indices;
  // Two for each row of the table.
  Index* spans;
  Index columns, rows, count, inner, pass;
};

constexpr int warps = 8;

extern "C" __global__ void __launch_bounds__(32 * warps) kernel(const Arguments p) {
  const Index position = p.pass < 2 ? thread_in_grid() : blockIdx.x;
  if (position >= p.count) return;
  const Index row = p.indices[position];
  if (row < 0 || row >= p.rows) return;
  Index* span = p.spans + 2 * row;
  if (p.pass == 0) span[0] = p.count, span[1] = 0;
  if (p.pass == 1) atomicMin(span, position), atomicMax(span + 1, position);
  if (p.pass < 2 || span[0] != position) return;

  __shared__ T partial[warps][32];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const Index last = span[1];
  for (Index tile = blockIdx.y; 32 * tile < p.columns; tile += gridDim.y) {
    const Index column = 32 * tile + lane, outer = column / p.inner;
    const T* values = p.values + outer * p.count * p.inner + column % p.inner;
    T total = 0;
    for (Index first = position + 32 * warp; first <= last; first += 32 * warps) {
      unsigned named = __ballot_sync(~0U, first + lane <= last && p.indices[first + lane] == row);
      for (; named != 0 && column < p.columns; named &= named - 1)
        total = op_add(total, values[(first + __ffs(named) - 1) * p.inner]);
    }
    partial[warp][lane] = total;
    __syncthreads();
    if (warp == 0 && column < p.columns) {
      for (int other = 1; other < warps; ++other) total = op_add(total, partial[other][lane]);
      T& sum = p.table[(outer * p.rows + row) * p.inner + column % p.inner];
      sum = op_add(sum, total);
    }
    __syncthreads();
  }
}
