#include "gyre/core/armadillo.hpp"

#include "core/checks.hpp"

namespace gyre::testing {
namespace {

TEST(Armadillo, MatricesKeepTheirRowsAndColumns) {
  const arma::mat matrix{{1, 2, 3}, {4, 5, 6}};
  EXPECT_TRUE(close(to_tensor(matrix), numbers({2, 3}, {1, 2, 3, 4, 5, 6}), 0));
  const arma::fmat back = to_matrix<float>(to_tensor(matrix));
  EXPECT_EQ(back.n_rows, 2);
  EXPECT_EQ(back(0, 2), 3);
  EXPECT_EQ(to_tensor(back).dtype(), float32);
  EXPECT_TRUE(close(to_tensor(to_matrix<double>(numbers({7, 8}))), numbers({2, 1}, {7, 8}), 0));
  EXPECT_EQ(to_tensor(arma::mat(0, 3)).shape(), (Sizes{0, 3}));
  expect_error([] { to_matrix<double>(1.0); }, {"to_matrix", "rank 2"});
}

TEST(Armadillo, ASliceOfACubeIsAStep) {
  const Tensor sequence = numbers({2, 3, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  const arma::cube cube = to_cube<double>(sequence);
  EXPECT_EQ(cube.n_rows, 3);
  EXPECT_EQ(cube(2, 0, 1), 10);
  EXPECT_TRUE(close(to_tensor(cube), sequence, 0));
  expect_error([] { to_cube<double>(numbers({1})); }, {"to_cube", "rank 3"});
}

}  // namespace
}  // namespace gyre::testing
