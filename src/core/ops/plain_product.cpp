#include "core/ops/plain_product.hpp"

#include <algorithm>
#include <armadillo>

#include "core/ops/denormals.hpp"

extern "C" char* openblas_get_config();

namespace gyre {
namespace {

/// Armadillo is column-major, so it sees each matrix transposed, and the product is taken in the other order.
template <class T>
void multiply(const ProductSizes& s, const T* a, const T* b, T* out) {
  if (s.rows == 0 || s.columns == 0 || s.depth == 0) {
    std::fill_n(out, s.rows * s.columns, T{0});
    return;
  }
  const KeepDenormals keep;
  const auto borrow = [](const T* data, std::int64_t rows, std::int64_t columns, bool transposed) {
    if (transposed) std::swap(rows, columns);
    return arma::Mat<T>(const_cast<T*>(data), static_cast<arma::uword>(columns), static_cast<arma::uword>(rows), false,
                        true);
  };
  const arma::Mat<T> left = borrow(b, s.depth, s.columns, s.transpose_b);
  const arma::Mat<T> right = borrow(a, s.rows, s.depth, s.transpose_a);
  arma::Mat<T> result = borrow(out, s.rows, s.columns, false);
  if (s.transpose_a && s.transpose_b) {
    result = left.t() * right.t();
  } else if (s.transpose_b) {
    result = left.t() * right;
  } else if (s.transpose_a) {
    result = left * right.t();
  } else {
    result = left * right;
  }
}

}  // namespace

void plain_product(const ProductSizes& sizes, const float* a, const float* b, float* out) {
  multiply(sizes, a, b, out);
}

void plain_product(const ProductSizes& sizes, const double* a, const double* b, double* out) {
  multiply(sizes, a, b, out);
}

void strided_product(const ProductSizes& sizes, StridedMatrix a, StridedMatrix b, float* out, std::int64_t out_stride,
                     bool adds) {
  const auto narrow = [](std::int64_t size) { return static_cast<arma::blas_int>(size); };
  const arma::blas_int rows = narrow(sizes.rows), depth = narrow(sizes.depth), columns = narrow(sizes.columns);
  const arma::blas_int a_stride = std::max({narrow(a.stride), sizes.transpose_a ? rows : depth, arma::blas_int{1}});
  const arma::blas_int b_stride = std::max({narrow(b.stride), sizes.transpose_b ? depth : columns, arma::blas_int{1}});
  const arma::blas_int c_stride = std::max({narrow(out_stride), columns, arma::blas_int{1}});
  const float one = 1;
  const float kept = adds ? 1 : 0;
  const KeepDenormals keep;
  arma::blas::gemm(sizes.transpose_b ? "T" : "N", sizes.transpose_a ? "T" : "N", &columns, &rows, &depth, &one, b.data,
                   &b_stride, a.data, &a_stride, &kept, out, &c_stride);
}

const char* blas_description() { return openblas_get_config(); }

}  // namespace gyre
