#pragma once

#include "exchange/onnx_import/operators/call.hpp"

// ONNX's ops as formulas of Gyre's, so that each has a gradient, runs on every device and can be exported.
namespace gyre::onnx_import {

/// Returns the first output, or gives its outputs to the call and returns an undefined value.
using Operator = Expr (*)(Call&);
using Operators = std::vector<std::pair<std::string_view, Operator>>;

/// Null for an op that Gyre does not take.
Operator find_operator(std::string_view op);
/// In alphabetical order.
std::vector<std::string> operator_names();

// One list for each file of this folder.
Operators arithmetic_operators();
Operators activation_operators();
Operators shape_operators();
Operators slice_operators();
Operators index_operators();
Operators reduction_operators();
Operators product_operators();
Operators window_operators();
Operators norm_operators();
Operators resampling_operators();
Operators spectrum_operators();
Operators recurrent_operators();
Operators control_operators();
Operators list_operators();
Operators quantized_operators();

/// A function that is an op of its own, or an activation of LSTM, GRU and RNN.
struct Activation {
  std::string_view name;
  Expr (*apply)(const Expr& x, double alpha, double beta);
  /// The defaults of those that it takes.
  std::optional<double> alpha;
  std::optional<double> beta;
};

/// In any letter case. Null if there is none.
const Activation* find_activation(std::string_view name);

/// Halves go to the even neighbour.
Expr rounded_to_even(const Expr& x);
/// As NumPy's, whose leading axes broadcast.
Expr matrix_product(const Expr& a, const Expr& b);
/// By the call's attributes, without a bias.
Expr convolved(Call& call, const Expr& x, const Expr& weight);

/// As `slice`. But the last step of a recurrence is the last carry of a loop, so that the model can still stream.
Expr part_along(Call& call, const Expr& x, int axis, const Dim& begin, const Dim& count);

/// `indices` as positions along an axis of `size`: negative ones count from its end.
Expr positions_in(Call& call, const Expr& indices, const Dim& size);

}  // namespace gyre::onnx_import
