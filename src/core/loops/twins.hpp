#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gyre/core/neural_variable.hpp"

// What the ops and loops on a `NeuralVariable` share. Its twins, or sides, are its train and its test tensor. They are
// one node until something such as dropout tells them apart, and until then each op is applied only once.
namespace gyre {

using TensorFunction = std::function<Expr(const Expr&)>;

inline bool sides_differ(const NeuralVariable& x) { return !x.train().is(x.test()); }
inline bool has_lengths(const NeuralVariable& x) { return x.lengths().defined(); }

/// `f` of both tensors, called once if they are the same. The result has no lengths.
NeuralVariable on_both(const NeuralVariable& x, const TensorFunction& f);
/// As `on_both`, for several operands.
NeuralVariable on_all(const std::vector<NeuralVariable>& operands,
                      const std::function<Expr(const std::vector<Expr>&)>& f);

/// Zeros for the padding, and no lengths.
NeuralVariable unpadded(const NeuralVariable& x);

/// Lengths that stand for both, either of which may be undefined. At run time, an error if they differ.
Expr common_lengths(const Expr& a, const Expr& b, const std::string& what);

/// Whether `result` has the steps and the rows of `source` as its first two axes.
bool keeps_steps_and_rows(const Expr& source, const Expr& result);

/// From `x` `[steps, batch, ...]`, element `[positions[..., b], b]` for each row b.
Expr at_steps(const Expr& x, const Expr& positions);

/// `mask` with axes of size 1 added at the end, up to `rank`.
Expr with_rank(Expr mask, int rank);

struct NeuralOperands {
  /// Undefined for a number.
  static const NeuralVariable& value(const NeuralOperand& operand) { return operand.value_; }
  /// Throws for a number.
  static const NeuralVariable& tensor(const NeuralOperand& operand, const char* op);
  static Operand side(const NeuralOperand& operand, bool test);
};

}  // namespace gyre
