// Gives variables their new values, unless the call has had a fault. The grid's second axis is the variable.
struct Copy {
  char* to;
  const char* from;
  Index bytes;
};

struct Arguments {
  const Index* fault;
  Copy copies[32];
};

template <class T>
INLINE bool copy_as(const Copy& copy) {
  if ((Bits(copy.to) | Bits(copy.from) | copy.bytes) % sizeof(T) != 0) return false;
  for (Index i = thread_in_grid(); i < copy.bytes / Index(sizeof(T)); i += Index(gridDim.x) * blockDim.x)
    reinterpret_cast<T*>(copy.to)[i] = reinterpret_cast<const T*>(copy.from)[i];
  return true;
}

extern "C" __global__ void kernel(const Arguments p) {
  if (*p.fault != 0) return;
  Copy copy{};
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    if (i == blockIdx.y) copy = p.copies[i];
  }
  if (!copy_as<int4>(copy) && !copy_as<int>(copy)) copy_as<char>(copy);
}
