#include "cuda/device/blas.hpp"

#include <cublas_v2.h>

#include <bit>

#include "core/messages/message.hpp"
#include "cuda/device/library.hpp"

namespace gyre::cuda {
namespace {

struct Cublas {
  Library library{message("libcublas.so.", CUBLAS_VER_MAJOR),
                  message("Install cuBLAS ", CUBLAS_VER_MAJOR, ", or add its folder to LD_LIBRARY_PATH.")};

  GYRE_IMPORT(cublasCreate);
  GYRE_IMPORT(cublasSetStream);
  GYRE_IMPORT(cublasSetWorkspace);
  GYRE_IMPORT(cublasGemmEx_64);
  GYRE_IMPORT(cublasGemmStridedBatchedEx_64);
  GYRE_IMPORT(cublasGetStatusString);
};

const Cublas& cublas() {
  static const Cublas api;
  return api;
}

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS failed: ", cublas().cublasGetStatusString(status));
}

/// cuBLAS takes columns for rows, so it sees the transpose of a matrix that lies row by row.
struct Operand {
  Operand(const Matrix& matrix, std::int64_t rows, std::int64_t columns) : data(std::bit_cast<void*>(matrix.address)) {
    const bool by_rows = columns == 1 || matrix.column_stride == 1;
    operation = by_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
    leading = !by_rows ? matrix.column_stride : rows == 1 ? columns : matrix.row_stride;
  }

  void* data;
  cublasOperation_t operation;
  std::int64_t leading;
};

template <class T>
void multiply_as(cublasHandle_t handle, const Product& p, cudaDataType type, cublasComputeType_t precision) {
  const T one = 1;
  const auto kept = static_cast<T>(p.adds);
  const Operand a(p.a, p.rows, p.depth);
  const Operand b(p.b, p.depth, p.columns);
  const Operand result(p.result, p.rows, p.columns);
  // The transpose of the result is that of `b` times that of `a`.
  if (p.batch == 1) {
    return check_cublas(cublas().cublasGemmEx_64(handle, b.operation, a.operation, p.columns, p.rows, p.depth, &one,
                                                 b.data, type, b.leading, a.data, type, a.leading, &kept, result.data,
                                                 type, result.leading, precision, CUBLAS_GEMM_DEFAULT));
  }
  check_cublas(cublas().cublasGemmStridedBatchedEx_64(
      handle, b.operation, a.operation, p.columns, p.rows, p.depth, &one, b.data, type, b.leading, p.b.batch_stride,
      a.data, type, a.leading, p.a.batch_stride, &kept, result.data, type, result.leading, p.result.batch_stride,
      p.batch, precision, CUBLAS_GEMM_DEFAULT));
}

}  // namespace

Blas::Blas(StreamHandle stream, Address workspace) {
  check_cublas(cublas().cublasCreate(&handle_));
  check_cublas(cublas().cublasSetStream(handle_, stream));
  check_cublas(cublas().cublasSetWorkspace(handle_, std::bit_cast<void*>(workspace), workspace_bytes));
}

void Blas::multiply(const Product& product) const {
  if (product.precision == Product::float64)
    return multiply_as<double>(handle_, product, CUDA_R_64F, CUBLAS_COMPUTE_64F);
  multiply_as<float>(handle_, product, CUDA_R_32F,
                     product.precision == Product::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
}

}  // namespace gyre::cuda
