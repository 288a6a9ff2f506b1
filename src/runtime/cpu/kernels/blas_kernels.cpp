// The product kernels as calls of the BLAS that Gyre is linked to. Its weights are one panel: a plain row-major matrix.
#include <algorithm>

#include "core/ops/plain_product.hpp"
#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {
namespace {

void blas_product(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const std::int64_t lines = rows * call.lines;
  const bool adds = call.in[1].data != nullptr;
  for (std::int64_t line = 0; adds && line < lines; ++line)
    std::copy_n(call.in[1].at(cursor) + line * call.in[1].stride, call.width,
                call.out.at(cursor) + line * call.out.stride);
  strided_product({lines, call.depth, call.width, false, false}, {call.in[0].at(cursor), call.in[0].stride},
                  {call.weights, call.width}, call.out.at(cursor), call.out.stride, adds);
}

void blas_outer_product(const Call& call, std::int64_t cursor, std::int64_t rows) {
  strided_product({call.depth, rows * call.lines, call.width, true, false}, {call.in[0].at(cursor), call.in[0].stride},
                  {call.in[1].at(cursor), call.in[1].stride}, call.out.at(cursor), call.out.stride, !call.overwrite);
}

}  // namespace

const ProductKernels& blas_kernels() {
  static constexpr ProductKernels table{1, std::int64_t{1} << 40, blas_product, blas_product, blas_outer_product, true};
  return table;
}

}  // namespace gyre::cpu
