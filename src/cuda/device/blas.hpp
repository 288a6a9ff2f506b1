#pragma once

#include "cuda/device/commands.hpp"

struct cublasContext;

namespace gyre::cuda {

/// cuBLAS, on one stream of the current GPU.
class Blas {
 public:
  /// With memory of its own, cuBLAS allocates nothing while a graph is recorded.
  static constexpr std::int64_t workspace_bytes = 32 << 20;

  Blas(StreamHandle stream, Address workspace);

  void multiply(const Product& product) const;

 private:
  cublasContext* handle_ = nullptr;
};

}  // namespace gyre::cuda
