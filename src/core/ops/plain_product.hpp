#pragma once

#include <cstdint>

namespace gyre {

struct ProductSizes {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  bool transpose_a;
  bool transpose_b;
};

/// `out = a b` for row-major matrices, by Armadillo and so by BLAS.
void plain_product(const ProductSizes& sizes, const float* a, const float* b, float* out);
void plain_product(const ProductSizes& sizes, const double* a, const double* b, double* out);

struct StridedMatrix {
  const float* data;
  /// From each row to the next, as it is stored. Anything, if there is only one.
  std::int64_t stride;
};

/// The same for matrices within larger ones. With `adds`, `out += a b`.
void strided_product(const ProductSizes& sizes, StridedMatrix a, StridedMatrix b, float* out, std::int64_t out_stride,
                     bool adds);

/// The library's name and version, how it was built, and the processor that it took this one for.
const char* blas_description();

}  // namespace gyre
