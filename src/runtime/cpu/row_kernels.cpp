// Elementwise kernels, and the table of all that work within rows.
#include <cmath>

#include "core/messages/message.hpp"
#include "core/ops/elementwise.hpp"
#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/reductions-inl.hpp"
#include "runtime/cpu/transfers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {
namespace {

template <class D, class Mask>
HWY_INLINE hn::Vec<D> as_flag(D d, Mask mask) {
  return hn::IfThenElseZero(hn::RebindMask(d, mask), hn::Set(d, 1.0F));
}

template <class D>
HWY_INLINE auto as_integers(D /*d*/, hn::Vec<D> x) {
  return hn::BitCast(hn::RebindToSigned<D>(), x);
}

// A lambda would not be compiled for the vector target, so each function is a struct.
#define GYRE_FUNCTION(Name, operands, value)                                                        \
  struct Name {                                                                                     \
    static constexpr int arity = operands;                                                          \
    template <class D, class V>                                                                     \
    static HWY_INLINE V of([[maybe_unused]] D d, V a, [[maybe_unused]] V b, [[maybe_unused]] V c) { \
      return value;                                                                                 \
    }                                                                                               \
  }

GYRE_FUNCTION(Copy, 1, a);
GYRE_FUNCTION(Negate, 1, hn::Neg(a));
GYRE_FUNCTION(Abs, 1, hn::Abs(a));
GYRE_FUNCTION(Sign, 1, hn::IfThenElse(hn::Gt(hn::Abs(a), hn::Zero(d)), hn::CopySign(hn::Set(d, 1.0F), a), a));
GYRE_FUNCTION(Not, 1, hn::Sub(hn::Set(d, 1.0F), a));
GYRE_FUNCTION(FromInteger, 1, hn::ConvertTo(d, as_integers(d, a)));
GYRE_FUNCTION(Add, 2, hn::Add(a, b));
GYRE_FUNCTION(Subtract, 2, hn::Sub(a, b));
GYRE_FUNCTION(Multiply, 2, hn::Mul(a, b));
GYRE_FUNCTION(Divide, 2, hn::Div(a, b));
GYRE_FUNCTION(Maximum, 2, larger_of(a, b));
GYRE_FUNCTION(Minimum, 2, hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b));
GYRE_FUNCTION(Less, 2, as_flag(d, hn::Lt(a, b)));
GYRE_FUNCTION(LessEqual, 2, as_flag(d, hn::Le(a, b)));
GYRE_FUNCTION(Equal, 2, as_flag(d, hn::Eq(a, b)));
GYRE_FUNCTION(IntegerLess, 2, as_flag(d, hn::Lt(as_integers(d, a), as_integers(d, b))));
GYRE_FUNCTION(IntegerLessEqual, 2, as_flag(d, hn::Not(hn::Lt(as_integers(d, b), as_integers(d, a)))));
GYRE_FUNCTION(IntegerEqual, 2, as_flag(d, hn::Eq(as_integers(d, a), as_integers(d, b))));
GYRE_FUNCTION(Select, 3, hn::IfThenElse(hn::Eq(a, hn::Zero(d)), c, b));
GYRE_FUNCTION(MultiplyAdd, 3, hn::MulAdd(a, b, c));

/// The vector form of an entry of core/ops/elementwise.inc.
template <const Op& Function>
struct VectorForm;
#define GYRE_OP(name, arity, reference, simd, ...) \
  template <>                                      \
  GYRE_FUNCTION(VectorForm<op::name>, arity, simd);
#include "core/ops/elementwise.inc"
#undef GYRE_FUNCTION

template <class First, class Second>
struct Then {
  static constexpr int arity = Second::arity + 1;
  template <class D, class V>
  static HWY_INLINE V of(D d, V a, V b, V c) {
    return Second::of(d, First::of(d, a, b, c), c, c);
  }
};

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

/// For a function whose time does not go into loading its operands.
template <class Function>
constexpr MapKernels kernel_of{map<Function, true>, map<Function, true>, map_scalar<Function>};

MapKernels find_map(const Op& function, const Op* first_function, bool on_integers) {
  struct Entry {
    const Op* function;
    MapKernels kernels;
    const Op* first_function = nullptr;
    bool on_integers = false;
  };
  static constexpr Entry table[] = {
#define GYRE_OP(name, ...) {&op::name, kernels_of<VectorForm<op::name>>},
#include "core/ops/elementwise.inc"
      {&op::negate, kernel_of<Negate>},
      {&op::abs, kernel_of<Abs>},
      {&op::sign, kernel_of<Sign>},
      {&op::logical_not, kernel_of<Not>},
      {&op::add, kernels_of<Add>},
      {&op::subtract, kernels_of<Subtract>},
      {&op::multiply, kernels_of<Multiply>},
      {&op::divide, kernel_of<Divide>},
      {&op::maximum, kernel_of<Maximum>},
      {&op::minimum, kernel_of<Minimum>},
      {&op::logical_and, kernels_of<Multiply>},
      {&op::logical_or, kernel_of<Maximum>},
      {&op::less, kernel_of<Less>},
      {&op::less_equal, kernel_of<LessEqual>},
      {&op::equal, kernel_of<Equal>},
      {&op::select, kernel_of<Select>},
      {&op::cast, kernels_of<Copy>},
      {&op::add, kernels_of<MultiplyAdd>, &op::multiply},
      {&op::multiply, kernels_of<Then<Multiply, Multiply>>, &op::multiply},
      {&op::tanh_slope, kernels_of<Then<Multiply, VectorForm<op::tanh_slope>>>, &op::multiply},
      {&op::sigmoid_slope, kernels_of<Then<Multiply, VectorForm<op::sigmoid_slope>>>, &op::multiply},
      {&op::sigmoid, kernels_of<Then<Add, VectorForm<op::sigmoid>>>, &op::add},
      {&op::tanh, kernels_of<Then<Add, VectorForm<op::tanh>>>, &op::add},
      {&op::add, kernels_of<Then<Add, Add>>, &op::add},
      {&op::exp, kernel_of<Then<Subtract, VectorForm<op::exp>>>, &op::subtract},
      {&op::cast, kernel_of<FromInteger>, nullptr, true},
      {&op::less, kernel_of<IntegerLess>, nullptr, true},
      {&op::less_equal, kernel_of<IntegerLessEqual>, nullptr, true},
      {&op::equal, kernel_of<IntegerEqual>, nullptr, true}};
  for (const Entry& entry : table) {
    if (entry.function == &function && entry.first_function == first_function && entry.on_integers == on_integers)
      return entry.kernels;
  }
  fail("the CPU back end has no kernel for ", function.name);
}

}  // namespace

const RowKernels* row_kernel_table() {
  static const RowKernels table{hwy::TargetName(HWY_TARGET),
                                find_map,
                                kernels_of<Copy>,
                                {line_sum<false>, line_sum<true>},
                                line_max,
                                {column_sum<false>, column_sum<true>},
                                column_sum<true, true>,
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
