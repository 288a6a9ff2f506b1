#include "layers/orthonormal.hpp"

#include <algorithm>
#include <armadillo>

namespace gyre {

Tensor orthonormal(Tensor matrix) {
  const std::span<double> elements = matrix.mutable_values<double>();
  // Armadillo is column-major, so this is the transpose.
  arma::mat tall(elements.data(), static_cast<arma::uword>(matrix.shape()[1]),
                 static_cast<arma::uword>(matrix.shape()[0]));
  const bool turned = tall.n_rows < tall.n_cols;
  if (turned) arma::inplace_trans(tall);

  arma::mat q;
  arma::mat r;
  if (!arma::qr_econ(q, r, tall)) throw Error("orthogonal: the QR decomposition failed");
  // With R's diagonal made positive, every orthogonal matrix is equally likely.
  for (arma::uword column = 0; column < q.n_cols; ++column) {
    if (r(column, column) < 0) q.col(column) *= -1;
  }
  if (turned) arma::inplace_trans(q);
  std::copy(q.begin(), q.end(), elements.begin());
  return matrix;
}

}  // namespace gyre
