// Elementwise kernels, and the table of all that work within rows.
#include <cmath>

#include "core/messages/message.hpp"
#include "core/ops/elementwise.hpp"
#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/reductions-inl.hpp"
#include "runtime/cpu/kernels/transfers-inl.hpp"
#include "runtime/cpu/kernels/vector_forms-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {
namespace {

/// One operand's current line.
template <bool MaySplat>
struct Source {
  HWY_INLINE Source(const Lines& lines, std::int64_t cursor)
      : data(lines.at(cursor)), stride(lines.stride), splat(lines.splat) {}

  HWY_INLINE Vector load(std::int64_t i) const {
    return MaySplat && splat ? hn::Set(Floats(), *data) : load_overhanging(Floats(), data + i);
  }

  const float* data;
  std::int64_t stride;
  bool splat;
};

template <class Function, bool MaySplat>
void map(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const Floats d;
  std::int64_t lines = rows * call.lines;
  std::int64_t width = call.width;
  if (call.flat) {
    width *= lines;
    lines = 1;
  }
  float* out = call.out.at(cursor);
  const std::int64_t out_stride = call.out.stride;
  Source<MaySplat> a(call.in[0], cursor);
  Source<MaySplat> b(call.in[Function::arity > 1 ? 1 : 0], cursor);
  Source<MaySplat> c(call.in[Function::arity > 2 ? 2 : 0], cursor);
  const std::int64_t whole = width & -lanes;
  if (Function::arity == 1 && width == 1) {
    // As in a transposition.
    const hn::CappedTag<float, 1> one;
    for (; lines > 0; --lines, out += out_stride, a.data += a.stride) {
      const auto x = hn::LoadU(one, a.data);
      hn::StoreU(Function::of(one, x, x, x), one, out);
    }
  }
  for (; lines > 0; --lines, out += out_stride, a.data += a.stride, b.data += b.stride, c.data += c.stride) {
    for (std::int64_t i = 0; i < whole; i += lanes)
      hn::StoreU(Function::of(d, a.load(i), b.load(i), c.load(i)), d, out + i);
    if (whole < width)
      store_first(Function::of(d, a.load(whole), b.load(whole), c.load(whole)), d, width - whole, out + whole);
  }
}

template <class Function>
void map_scalar(const Call& call, std::int64_t cursor, std::int64_t /*rows*/) {
  const hn::CappedTag<float, 1> d;
  const auto a = hn::LoadU(d, call.in[0].at(cursor));
  const auto b = hn::LoadU(d, call.in[Function::arity > 1 ? 1 : 0].at(cursor));
  const auto c = hn::LoadU(d, call.in[Function::arity > 2 ? 2 : 0].at(cursor));
  hn::StoreU(Function::of(d, a, b, c), d, call.out.at(cursor));
}

template <class Function>
constexpr MapKernels kernels_of{map<Function, false>, map<Function, true>, map_scalar<Function>};

MapKernels find_map(const Op& function, bool on_integers) {
  struct Entry {
    const Op* function;
    bool on_integers;
    MapKernels kernels;
  };
  static constexpr Entry table[] = {
#define GYRE_OP(name, ...) {&op::name, false, kernels_of<VectorForm<op::name, false>>},
#include "core/ops/elementwise.inc"
#define GYRE_OPERATOR(name, integers, ...) {&op::name, integers, kernels_of<VectorForm<op::name, integers>>},
#include "runtime/cpu/kernels/vector_operators.inc"
  };
  for (const Entry& entry : table) {
    if (entry.function == &function && entry.on_integers == on_integers) return entry.kernels;
  }
  fail("the CPU back end has no kernel for ", function.name);
}

}  // namespace

const RowKernels* row_kernel_table() {
  static const RowKernels table{hwy::TargetName(HWY_TARGET),
                                find_map,
                                kernels_of<VectorForm<op::cast, false>>,
                                line_sum,
                                line_max,
                                column_sum,
                                column_max,
                                transfer<false>,
                                transfer<true>};
  return &table;
}

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gyre::cpu {

HWY_EXPORT(row_kernel_table);

const RowKernels& row_kernels() { return *HWY_DYNAMIC_DISPATCH(row_kernel_table)(); }

}  // namespace gyre::cpu
#endif
