// cuBLAS's matrix products.
#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "driver.hpp"

using namespace gyre::simulator;

struct cublasContext {
  int device;
  CUstream stream = nullptr;
  Word workspace = 0, workspace_size = 0;
};

namespace {

auto& handles = *new Handles<cublasContext>;

// A batch of column-major matrices, with the rows and columns that they have in memory.
struct Matrices {
  const void* data;
  cudaDataType type;
  std::int64_t rows, columns, leading, stride;
  bool transposed = false;

  template <class T>
  Word column(std::int64_t batch, std::int64_t index) const {
    return reinterpret_cast<Word>(data) + (batch * stride + index * leading) * sizeof(T);
  }
};

Matrices factor(const void* data, cudaDataType type, cublasOperation_t operation, std::int64_t rows,
                std::int64_t columns, std::int64_t leading, std::int64_t stride) {
  require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T || operation == CUBLAS_OP_C, CUDA_ERROR_INVALID_VALUE,
          "unknown operation");
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  return {data, type, rows, columns, leading, stride, operation != CUBLAS_OP_N};
}

float round_to_tf32(float value) {
  return std::isfinite(value) ? std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000) & ~0x1fffu) : value;
}

template <class T>
struct Product {
  Matrices a, b, c;
  std::int64_t batches;
  T alpha, beta;
  bool tf32;
  int device;

  // Where the result's columns start, in order.
  std::vector<Word> outputs() const {
    std::vector<Word> starts;
    for (std::int64_t batch = 0; batch < batches; ++batch) {
      for (std::int64_t j = 0; j < c.columns; ++j) starts.push_back(c.column<T>(batch, j));
    }
    std::sort(starts.begin(), starts.end());
    for (std::size_t j = 1; j < starts.size(); ++j) {
      if (starts[j] - starts[j - 1] < c.rows * sizeof(T)) throw Fault{"the results of a batch overlap"};
    }
    return starts;
  }

  // One factor, dense and no longer transposed.
  std::vector<T> gather(const Matrices& m, std::int64_t batch, const std::vector<Word>& results) const {
    std::vector<T> dense(m.rows * m.columns);
    const Word size = m.rows * sizeof(T);
    for (std::int64_t j = 0; j < m.columns; ++j) {
      const Word start = m.column<T>(batch, j);
      const auto result = std::upper_bound(results.begin(), results.end(), start - c.rows * sizeof(T));
      const auto* values = reinterpret_cast<const T*>(find_memory(start, size, device).read(start, size));
      if (result != results.end() && *result < start + size) throw Fault{"the result overlaps a factor"};
      for (std::int64_t i = 0; i < m.rows; ++i) {
        dense[m.transposed ? i * m.columns + j : j * m.rows + i] = tf32 ? round_to_tf32(values[i]) : values[i];
      }
    }
    return dense;
  }

  void multiply(std::int64_t batch, const std::vector<Word>& results) const {
    const std::int64_t rows = c.rows, depth = alpha == 0 ? 0 : a.transposed ? a.rows : a.columns;
    const auto left = depth ? gather(a, batch, results) : std::vector<T>();
    const auto right = depth ? gather(b, batch, results) : std::vector<T>();
    std::vector<T> sums;
    for (std::int64_t j = 0; j < c.columns; ++j) {
      sums.assign(rows, 0);
      for (std::int64_t k = 0; k < depth; ++k) {
        const T scale = right[j * depth + k];
        for (std::int64_t i = 0; i < rows; ++i) sums[i] += left[k * rows + i] * scale;
      }
      const Word start = c.column<T>(batch, j), size = rows * sizeof(T);
      const Memory& memory = find_memory(start, size, device);
      if (beta != 0) memory.read(start, size);
      auto* out = reinterpret_cast<T*>(memory.write(start, size));
      for (std::int64_t i = 0; i < rows; ++i) out[i] = alpha * sums[i] + (beta != 0 ? beta * out[i] : 0);
    }
  }

  void operator()() const {
    try {
      for (const Matrices* m : {&a, &b, &c}) {
        if (m->column<T>(0, 0) % sizeof(T)) throw Fault{"a misaligned matrix"};
      }
      const std::vector<Word> results = outputs();
      for (std::int64_t batch = 0; batch < batches; ++batch) multiply(batch, results);
    } catch (const Fault& fault) {
      throw Fault{fault.message + "; in a cuBLAS product with a result of " + std::to_string(c.rows) + " by " +
                  std::to_string(c.columns)};
    }
    counter("tf32 products") += tf32;
  }
};

cublasContext& checked(cublasHandle_t handle) {
  require(handles.at(handle).device == current_device(), CUDA_ERROR_INVALID_CONTEXT, "the handle is of another device");
  return *handle;
}

void enqueue_product(const cublasContext& handle, const Matrices& a, const Matrices& b, const Matrices& c,
                     std::int64_t batches, const void* alpha, const void* beta, cublasComputeType_t compute) {
  for (const Matrices* m : {&a, &b, &c}) {
    if (m->rows < 0 || m->columns < 0 || batches < 0) throw Fault{"a size is negative"};
    if (m->leading < std::max<std::int64_t>(1, m->rows)) throw Fault{"a leading dimension is too small"};
    require(m->type == (compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F), CUDA_ERROR_NOT_SUPPORTED,
            "the types of the matrices do not match the compute type");
  }
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  require(tf32 || compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_64F, CUDA_ERROR_NOT_SUPPORTED,
          "the simulator does not support this compute type");
  if (!alpha || !beta) throw Fault{"alpha or beta is null"};
  // Without one, cuBLAS puts allocations into the graph.
  require(!is_capturing(handle.stream) || handle.workspace, CUDA_ERROR_NOT_SUPPORTED,
          "a captured product needs a workspace, which cublasSetStream resets");
  if (handle.workspace) find_memory(handle.workspace, handle.workspace_size, handle.device);
  if (c.rows == 0 || c.columns == 0 || batches == 0) return;
  const auto submit = [&]<class T>(const T* scale) {
    enqueue(handle.stream, Product<T>{a, b, c, batches, *scale, *static_cast<const T*>(beta), tf32, handle.device});
  };
  compute == CUBLAS_COMPUTE_64F ? submit(static_cast<const double*>(alpha)) : submit(static_cast<const float*>(alpha));
}

cublasStatus_t call(const char* name, const std::function<void()>& body) {
  switch (enter(name, body)) {
    case CUDA_SUCCESS:
      return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_INVALID_VALUE:
      return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED:
      return CUBLAS_STATUS_NOT_SUPPORTED;
    default:
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : failure_details().c_str();
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return call(__func__, [&] {
    refuse_during_capture();
    *handle = handles.add({current_device()});
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return call(__func__, [&] { *handle = {checked(handle).device, stream}; });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t size) {
  return call(__func__, [&] {
    const auto address = reinterpret_cast<Word>(workspace);
    find_memory(address, size, checked(handle).device);
    if (address % 256) throw Fault{"the workspace is not aligned to 256 bytes"};
    handle->workspace = address;
    handle->workspace_size = size;
  });
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                             int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
                                             cudaDataType a_type, int64_t lda, long long a_stride, const void* b,
                                             cudaDataType b_type, int64_t ldb, long long b_stride, const void* beta,
                                             void* c, cudaDataType c_type, int64_t ldc, long long c_stride,
                                             int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return call("cublasGemm", [&] {
    require(algorithm == CUBLAS_GEMM_DEFAULT, CUDA_ERROR_NOT_SUPPORTED, "the simulator has only CUBLAS_GEMM_DEFAULT");
    enqueue_product(checked(handle), factor(a, a_type, transa, m, k, lda, a_stride),
                    factor(b, b_type, transb, k, n, ldb, b_stride), {c, c_type, m, n, ldc, c_stride}, batches, alpha,
                    beta, compute);
  });
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m,
                               int64_t n, int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
                               const void* b, cudaDataType b_type, int64_t ldb, const void* beta, void* c,
                               cudaDataType c_type, int64_t ldc, cublasComputeType_t compute,
                               cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0,
                                       beta, c, c_type, ldc, 0, 1, compute, algorithm);
}
