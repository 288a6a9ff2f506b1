// Notes the first fault of a call: an integer `value` for which ACCEPTS, of it and `limit`, is false. Needs the type T.
struct Fault {
  Bits check;
  Index position, value;
};

struct Arguments {
  Fault* fault;
  const T* values;
  Index count, limit, check;
};

extern "C" __global__ void kernel(const Arguments p) {
  const Index position = thread_in_grid();
  if (position >= p.count) return;
  [[maybe_unused]] const Index value = p.values[position], limit = p.limit;
  if ((ACCEPTS) || atomicCAS(&p.fault->check, 0, p.check) != 0) return;
  p.fault->position = position;
  p.fault->value = value;
}
