#pragma once

#include <functional>
#include <vector>

#include "gyre/core/graph.hpp"

namespace gyre {

/// The gradient of the sum of `y`'s elements. It is an ordinary expression, so it can be differentiated again. It is
/// zero for a value that `y` does not depend on.
Expr grad(const Expr& y, const Expr& x);
std::vector<Expr> grad(const Expr& y, const std::vector<Expr>& xs);

/// By the value that a variable had at the start of the call, or of the step when called in a loop's body.
Expr grad(const Expr& y, const Variable& x);
std::vector<Expr> grad(const Expr& y, const std::vector<Variable>& xs);

/// The vector-Jacobian product: the gradient of the sum of all `ys[i] * seeds[i]`, with the seeds held constant.
std::vector<Expr> vjp(const std::vector<Expr>& ys, const std::vector<Expr>& seeds, const std::vector<Expr>& xs);

using ForwardRule = std::function<std::vector<Expr>(const std::vector<Expr>& inputs)>;
/// Returns a gradient for each input; an undefined `Expr` stands for none.
using GradientRule = std::function<std::vector<Expr>(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                                                     const std::vector<Expr>& output_gradients)>;

/// `forward(inputs)`, with the inputs' gradients taken from `gradient`. Values that `forward` captures are still
/// differentiated as usual.
std::vector<Expr> custom_gradient(const std::vector<Expr>& inputs, const ForwardRule& forward,
                                  const GradientRule& gradient);

}  // namespace gyre
