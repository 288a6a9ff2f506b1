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

/// The library's name and version, how it was built, and the processor that it took this one for.
const char* blas_description();

}  // namespace gyre
