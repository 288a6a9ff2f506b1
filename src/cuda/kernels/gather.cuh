// From a table [outer, rows, inner] to [outer, count, inner]. Needs the types T and I, of the values and the indices.
struct Arguments {
  T* result;
  const T* table;
  const I* indices;
  Index results, rows, count, inner;
};

extern "C" __global__ void kernel(const Arguments p) {
  const Index position = thread_in_grid();
  if (position >= p.results) return;
  const Bits line = Bits(position) / p.inner;
  const Index row = p.indices[line % p.count];
  // Another kernel reports an index that is out of range.
  const bool is_there = row >= 0 && row < p.rows;
  p.result[position] = is_there ? p.table[(line / p.count * p.rows + row) * p.inner + Bits(position) % p.inner] : T(0);
}
