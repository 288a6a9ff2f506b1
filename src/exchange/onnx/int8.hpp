#pragma once

#include "exchange/onnx/builder.hpp"

// Eight-bit weights in ONNX's quantised ops. core/ops/int8.hpp defines the arithmetic.
namespace gyre {

/// Of a `matmul` or `batch_matmul` that `is_int8`.
OnnxBuilder::Name translate_int8_product(OnnxBuilder& onnx, const Node& node);

/// The rows of a constant table at `indices`, which have been checked.
OnnxBuilder::Name translate_int8_lookup(OnnxBuilder& onnx, const Expr& table, const OnnxBuilder::Name& indices);

}  // namespace gyre
