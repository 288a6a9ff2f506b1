#pragma once

#include <armadillo>
#include <string>

#include "gyre/core/tensor.hpp"

// Copies between tensors and Armadillo's types. gyre.hpp leaves this header out, as Armadillo is slow to compile.
namespace gyre {
namespace detail {

inline void require_rank(const Tensor& tensor, int lowest, int highest, const std::string& conversion) {
  if (tensor.rank() >= lowest && tensor.rank() <= highest) return;
  throw Error(conversion + " needs a tensor of rank " + std::to_string(highest) + ", not " +
              std::to_string(tensor.rank()) + "; use Tensor::reshaped");
}

}  // namespace detail

/// `[rows, columns]`
template <Element T>
Tensor to_tensor(const arma::Mat<T>& matrix) {
  Tensor result =
      Tensor::zeros(dtype_of<T>, {static_cast<std::int64_t>(matrix.n_rows), static_cast<std::int64_t>(matrix.n_cols)});
  T* out = result.mutable_values<T>().data();
  for (arma::uword row = 0; row < matrix.n_rows; ++row) {
    for (arma::uword column = 0; column < matrix.n_cols; ++column) *out++ = matrix.at(row, column);
  }
  return result;
}

/// `[slices, rows, columns]`, so a slice is a step.
template <Element T>
Tensor to_tensor(const arma::Cube<T>& cube) {
  Tensor result =
      Tensor::zeros(dtype_of<T>, {static_cast<std::int64_t>(cube.n_slices), static_cast<std::int64_t>(cube.n_rows),
                                  static_cast<std::int64_t>(cube.n_cols)});
  T* out = result.mutable_values<T>().data();
  for (arma::uword slice = 0; slice < cube.n_slices; ++slice) {
    for (arma::uword row = 0; row < cube.n_rows; ++row) {
      for (arma::uword column = 0; column < cube.n_cols; ++column) *out++ = cube.at(row, column, slice);
    }
  }
  return result;
}

/// From a tensor of rank 2, converted to T. A vector gives one column.
template <Element T>
arma::Mat<T> to_matrix(const Tensor& tensor) {
  detail::require_rank(tensor, 1, 2, "to_matrix");
  const Tensor converted = tensor.cast(dtype_of<T>);
  const T* in = converted.values<T>().data();
  arma::Mat<T> matrix(tensor.shape()[0], tensor.rank() == 2 ? tensor.shape()[1] : 1);
  for (arma::uword row = 0; row < matrix.n_rows; ++row) {
    for (arma::uword column = 0; column < matrix.n_cols; ++column) matrix.at(row, column) = *in++;
  }
  return matrix;
}

/// From `[slices, rows, columns]`, converted to T.
template <Element T>
arma::Cube<T> to_cube(const Tensor& tensor) {
  detail::require_rank(tensor, 3, 3, "to_cube");
  const Tensor converted = tensor.cast(dtype_of<T>);
  const T* in = converted.values<T>().data();
  arma::Cube<T> cube(tensor.shape()[1], tensor.shape()[2], tensor.shape()[0]);
  for (arma::uword slice = 0; slice < cube.n_slices; ++slice) {
    for (arma::uword row = 0; row < cube.n_rows; ++row) {
      for (arma::uword column = 0; column < cube.n_cols; ++column) cube.at(row, column, slice) = *in++;
    }
  }
  return cube;
}

}  // namespace gyre
