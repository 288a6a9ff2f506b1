// The kernels of flat programs. They write whole vectors, since every buffer has room for that.
#include "runtime/cpu/flat_kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/messages/message.hpp"
#include "runtime/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/flat_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/vector_forms-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {
namespace {

struct MultiplyAdd {
  static constexpr int arity = 3;
  static HWY_INLINE Vector of(Floats /*d*/, Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
};

template <class Function>
void map_by_table(const FlatCall& call, float* memory) {
  const Floats d;
  constexpr int arity = Function::arity;
  const std::int32_t* entry = call.table;
  float* out = memory + call.result;
  for (std::int32_t left = call.count; left > 0; --left, entry += arity, out += lanes) {
    const Vector a = hn::LoadU(d, memory + entry[0]);
    const Vector b = arity > 1 ? hn::LoadU(d, memory + entry[1]) : a;
    const Vector c = arity > 2 ? hn::LoadU(d, memory + entry[2]) : a;
    hn::StoreU(Function::of(d, a, b, c), d, out);
  }
}

// Gather instructions are slower than this on many processors.
void assemble(const FlatCall& call, float* memory) {
  const std::int32_t* entry = call.table;
  float* out = memory + call.result;
  for (std::int32_t left = call.count; left > 0; --left, entry += lanes, out += lanes) {
    HWY_ALIGN float all[lanes];
    HWY_UNROLL(16)
    for (int lane = 0; lane < lanes; ++lane) all[lane] = memory[entry[lane]];
    hn::StoreU(hn::Load(Floats(), all), Floats(), out);
  }
}

template <FlatOp Kind>
HWY_INLINE Vector with_term(Vector total, const float* memory, const std::int32_t* entry) {
  const Vector term = hn::LoadU(Floats(), memory + entry[0]);
  if constexpr (Kind == FlatOp::dot) return hn::MulAdd(term, hn::LoadU(Floats(), memory + entry[1]), total);
  return Kind == FlatOp::sum ? hn::Add(total, term) : larger_of(total, term);
}

template <FlatOp Kind, bool AcrossLanes>
void reduce_by_table(const FlatCall& call, float* memory) {
  const Floats d;
  constexpr int factors = Kind == FlatOp::dot ? 2 : 1;
  const Vector neutral = hn::Set(d, Kind == FlatOp::max ? -std::numeric_limits<float>::infinity() : 0);
  const std::int32_t* entry = call.table;
  const std::int32_t terms = call.terms;
  float* out = memory + call.result;
  for (std::int32_t left = call.count; left > 0; --left, out += AcrossLanes ? 1 : lanes) {
    Vector even = neutral;
    Vector odd = neutral;
    std::int32_t term = 0;
    for (; term + 1 < terms; term += 2, entry += 2 * factors) {
      even = with_term<Kind>(even, memory, entry);
      odd = with_term<Kind>(odd, memory, entry + factors);
    }
    if (term < terms) even = with_term<Kind>(even, memory, std::exchange(entry, entry + factors));
    const Vector total = Kind == FlatOp::max ? larger_of(even, odd) : hn::Add(even, odd);
    if constexpr (!AcrossLanes) {
      hn::StoreU(total, d, out);
    } else if constexpr (Kind == FlatOp::max) {
      *out = hn::AllFalse(d, hn::IsNaN(total)) ? hn::GetLane(hn::MaxOfLanes(d, total))
                                               : std::numeric_limits<float>::quiet_NaN();
    } else {
      *out = hn::GetLane(hn::SumOfLanes(d, total));
    }
  }
}

template <int Height, int Width>
void product_by_table(const FlatCall& call, float* memory) {
  const Floats d;
  const std::int32_t* entry = call.table;
  const std::int64_t stride = call.stride;
  float* out = memory + call.result;
  for (std::int32_t tiles = call.count; tiles > 0; --tiles, out += Height * stride) {
    const float* weights = call.weights;
    Vector sums[Height][Width];
    HWY_UNROLL(16)
    for (int i = 0; i < Height * Width; ++i) sums[i / Width][i % Width] = hn::Load(d, weights + i % Width * lanes);
    for (std::int32_t left = call.terms; left > 0; --left, entry += Height) {
      weights += Width * lanes;
      HWY_UNROLL(8)
      for (int r = 0; r < Height; ++r) {
        const Vector factor = hn::Set(d, memory[entry[r]]);
        HWY_UNROLL(8)
        for (int v = 0; v < Width; ++v) sums[r][v] = hn::MulAdd(factor, hn::Load(d, weights + v * lanes), sums[r][v]);
      }
    }
    // In this order, since a row's last vector may reach into the next row.
    HWY_UNROLL(16)
    for (int i = 0; i < Height * Width; ++i)
      hn::StoreU(sums[i / Width][i % Width], d, out + i / Width * stride + i % Width * lanes);
  }
}

template <int Height, int Width>
constexpr FlatKernel tile_kernel() {
  if constexpr (Height * Width <= max_tile_vectors) return product_by_table<Height, Width>;
  return nullptr;
}

template <int... Index>
constexpr std::array<FlatKernel, sizeof...(Index)> all_tile_kernels(std::integer_sequence<int, Index...> /*all*/) {
  return {tile_kernel<Index / max_tile_side + 1, Index % max_tile_side + 1>()...};
}

template <FlatOp Kind>
FlatKernel reduction_kernel(const FlatInstruction& instruction) {
  return instruction.across_lanes ? reduce_by_table<Kind, true> : reduce_by_table<Kind, false>;
}

FlatKernel find_flat_kernel(const FlatInstruction& instruction) {
  static constexpr auto tiles = all_tile_kernels(std::make_integer_sequence<int, max_tile_side * max_tile_side>());
  switch (instruction.op) {
    case FlatOp::multiply_add:
      return map_by_table<MultiplyAdd>;
    case FlatOp::assemble:
      return assemble;
    case FlatOp::sum:
      return reduction_kernel<FlatOp::sum>(instruction);
    case FlatOp::max:
      return reduction_kernel<FlatOp::max>(instruction);
    case FlatOp::dot:
      return reduction_kernel<FlatOp::dot>(instruction);
    case FlatOp::product:
      return tiles[(instruction.height - 1) * max_tile_side + instruction.width - 1];
    case FlatOp::map:
      break;
  }
#define GYRE_OPERATOR(name, integers, ...)                                                   \
  if constexpr (!(integers)) {                                                               \
    if (instruction.function == &op::name) return map_by_table<VectorForm<op::name, false>>; \
  }
#define GYRE_OP(name, ...) GYRE_OPERATOR(name, false, )
#include "core/ops/elementwise.inc"
#include "runtime/cpu/kernels/vector_operators.inc"
  fail("the CPU back end has no kernel for ", instruction.function->name);
}

void store_by_table(const FlatProgram::Output& output, const float* memory, float* to) {
  const Floats d;
  const std::int32_t* entry = output.table.data();
  std::int64_t left = output.size;
  for (; left >= lanes; left -= lanes, to += lanes) hn::StoreU(hn::LoadU(d, memory + *entry++), d, to);
  if (left > 0) std::copy_n(memory + *entry, left, to);
}

}  // namespace

const FlatKernels* flat_kernel_table() {
  static constexpr FlatKernels table{lanes, find_flat_kernel, store_by_table};
  return &table;
}

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gyre::cpu {

HWY_EXPORT(flat_kernel_table);

const FlatKernels& flat_kernels() { return *HWY_DYNAMIC_DISPATCH(flat_kernel_table)(); }

}  // namespace gyre::cpu
#endif
