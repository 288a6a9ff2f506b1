#include "layers/recurrent/matrix_exp.hpp"

#include <algorithm>
#include <armadillo>
#include <cmath>

namespace gyre {

Tensor matrix_exp(Tensor matrix) {
  constexpr int max_halvings = 40;
  const std::span<double> elements = matrix.mutable_values<double>();
  const auto side = static_cast<arma::uword>(matrix.shape()[0]);
  // Armadillo is column-major, and the exponential of the transpose is the transpose of the exponential.
  const arma::mat given(elements.data(), side, side);

  // Armadillo's own scaling is too weak for a large norm, so exp(A) = exp(A / 2^n)^(2^n) is applied here.
  int halvings = 0;
  std::frexp(2 * arma::norm(given, "inf"), &halvings);
  halvings = std::max(halvings, 0);
  arma::mat result;
  const bool done = given.is_finite() && halvings <= max_halvings &&
                    arma::expmat(result, arma::mat(given * std::ldexp(1.0, -halvings)));
  for (int i = 0; done && i < halvings; ++i) result = result * result;
  if (!done || !result.is_finite())
    throw Error("matrix_exp: the elements are too large or not finite; scale them down");
  std::copy(result.begin(), result.end(), elements.begin());
  return matrix;
}

}  // namespace gyre
