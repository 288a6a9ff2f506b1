// Sets each element of a strided tensor to EXPRESSION, of `position` and the elements `a`, `b` and `c` of others.
// Needs the types Result, A, B and C.
struct Arguments {
  Result* result;
  const A* a;
  const B* b;
  const C* c;
  Index count, rank;
  // From the last axis.
  struct {
    Index size, strides[4];
  } axes[8];
};

extern "C" __global__ void kernel(const Arguments p) {
  const Index position = thread_in_grid();
  if (position >= p.count) return;
  Index offsets[4] = {};
  Bits rest = position;
#pragma unroll
  for (int axis = 0; axis < 8; ++axis) {
    if (axis >= p.rank) break;
    const Bits outer = axis + 1 == p.rank ? 0 : rest / p.axes[axis].size;
#pragma unroll
    for (int i = 0; i < 4; ++i) offsets[i] += Index(rest - outer * p.axes[axis].size) * p.axes[axis].strides[i];
    rest = outer;
  }
  [[maybe_unused]] const A& a = p.a[offsets[1]];
  [[maybe_unused]] const B& b = p.b[offsets[2]];
  [[maybe_unused]] const C& c = p.c[offsets[3]];
  p.result[offsets[0]] = EXPRESSION;
}
