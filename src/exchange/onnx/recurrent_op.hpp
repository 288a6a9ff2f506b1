#pragma once

#include <unordered_set>

#include "exchange/onnx/builder.hpp"
#include "exchange/onnx/standard_cell.hpp"

namespace gyre {

/// Computes the loop `node` by the op of `cell`, and binds those of its states and sequences that are `used`.
void translate_recurrent_op(OnnxBuilder& onnx, const Node& node, StandardCell cell,
                            const std::unordered_set<Expr>& used);

/// A boolean scalar made of constants alone: whether this runtime's LSTM applies peepholes. OpenVINO's drops them.
OnnxBuilder::Name peepholes_work(OnnxBuilder& onnx);

}  // namespace gyre
