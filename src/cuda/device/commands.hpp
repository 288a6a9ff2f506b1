#pragma once

#include <cstdint>
#include <vector>

// What a GPU can be told to do. Commands hold whole words only, so that equal bytes mean equal commands.
struct CUfunc_st;
struct CUstream_st;

namespace gyre::cuda {

/// In a GPU's memory.
using Address = std::int64_t;
using Kernel = CUfunc_st*;
using StreamHandle = CUstream_st*;

/// Every kernel takes one struct, of 8-byte members.
using Words = std::vector<std::int64_t>;

struct Launch {
  Kernel kernel = nullptr;
  std::int64_t blocks = 1;
  std::int64_t threads = 256;
  /// The grid's second axis.
  std::int64_t parts = 1;
  std::int64_t shared_bytes = 0;
  std::int64_t cluster = 1;
};

/// One of its strides is 1.
struct Matrix {
  Address address = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
  std::int64_t batch_stride = 0;
};

/// A GEMM: `result` is `a` [rows, depth] times `b` [depth, columns], for each of `batch`. No size is 0.
struct Product {
  enum Precision : std::int64_t { float32, tf32, float64 };  // NOLINT(performance-enum-size)

  Matrix result, a, b;
  std::int64_t rows = 0, depth = 0, columns = 0;
  std::int64_t batch = 1;
  /// 1 to add to what `result` holds.
  std::int64_t adds = 0;
  Precision precision = float32;
};

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t multiple) {
  return (count + multiple - 1) / multiple;
}
constexpr std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return divide_up(count, multiple) * multiple;
}

}  // namespace gyre::cuda
