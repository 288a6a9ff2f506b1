// The draws of the op `uniform`, four to a thread. Needs the type T.
struct Arguments {
  T* result;
  const int64* key;
  // Null if the rows are not those of a batch.
  const int64* first_row;
  Index rows, batch, width;
};

extern "C" __global__ void kernel(const Arguments p) {
  const Bits fours = (p.width + 3) / 4, row = thread_in_grid() / fours, four = thread_in_grid() % fours;
  if (row >= p.rows) return;
  const Bits outer = row / p.batch, in_batch = row % p.batch + (p.first_row != nullptr ? *p.first_row : 0);
  const Philox bits = philox({{unsigned(four), unsigned(in_batch), unsigned(outer), unsigned(outer >> 32)}}, *p.key);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const T draw = sizeof(T) == 4 ? T(bits.word[i] >> 8) * T(0x1p-24) : T(bits.word[i]) * T(0x1p-32);
    if (4 * four + i < p.width) p.result[row * p.width + 4 * four + i] = draw;
  }
}
