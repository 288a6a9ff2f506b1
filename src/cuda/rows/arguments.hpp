#pragma once

#include <string>

#include "cuda/rows/stages.hpp"

namespace gyre::cuda {

/// One word that a generated kernel is given, after the rows, the first step, the number of steps that it takes, the
/// number in the whole loop, and the lengths.
struct Argument {
  enum class Kind : std::uint8_t { buffer, tensor, size, matrix };

  Kind kind;
  /// The buffer, or for a matrix the position of its product in the stage. A matrix is three words: its address and
  /// strides.
  int index = -1;
  Expr tensor;
  Dim size;
};

/// Gives names in device code to what only a call knows. None comes from the user's text.
class Arguments {
 public:
  std::string buffer(int index) { return name({Argument::Kind::buffer, index}); }
  std::string tensor(const Expr& x) { return name({Argument::Kind::tensor, -1, x}); }
  std::string matrix(int instruction) { return name({Argument::Kind::matrix, instruction}); }
  /// An `Index`, or a number if it is constant.
  std::string size(const Dim& dim);
  /// Likewise an `int`, for a size within one row.
  std::string row_size(const Dim& dim);

  const std::vector<Argument>& all() const { return all_; }
  std::string declaration(DType lengths) const;

 private:
  std::string name(const Argument& argument);

  std::vector<Argument> all_;
};

}  // namespace gyre::cuda
