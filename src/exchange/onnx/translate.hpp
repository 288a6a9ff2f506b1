#pragma once

#include <span>

#include "exchange/onnx/builder.hpp"

namespace gyre {

/// Translates the nodes of `scope` that `results` need and that are not bound yet.
void translate_to_onnx(OnnxBuilder& onnx, std::span<const Expr> results, const Scope* scope);

/// For any op but a loop. Throws `InputError`, with the layer, if ONNX has nothing that computes it.
OnnxBuilder::Name translate_op(OnnxBuilder& onnx, const Node& node);

}  // namespace gyre
