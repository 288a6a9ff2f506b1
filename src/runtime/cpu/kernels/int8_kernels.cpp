#include "runtime/cpu/int8/int8_gemm.hpp"
#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {
namespace {

static_assert(int8_scratch_size <= outer_scratch_size);

void multiply_in_int8(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const Lines& addend = call.in[1];
  int8_kernels().int8->multiply({rows * call.lines, call.depth, call.width, call.in[0].at(cursor), call.in[0].stride,
                                 call.weights, addend.data == nullptr ? nullptr : addend.at(cursor), addend.stride,
                                 call.out.at(cursor), call.out.stride, call.scratch});
}

}  // namespace

const ProductKernels& int8_kernels() {
  static const Int8Gemm gemm = supported_int8_gemms().front();
  static const ProductKernels kernels{
      .lanes = gemm.lanes, .panel_width = gemm.panel_width, .product = multiply_in_int8, .int8 = &gemm};
  return kernels;
}

}  // namespace gyre::cpu
