#pragma once

#include "exchange/onnx_import/operators/call.hpp"

// What Loop, Scan and If share.
namespace gyre::onnx_import {

/// How a value whose shape may change passes through a loop, whose carries keep theirs: as an endless array of its
/// elements, and an integer for each axis that varies. With no such axis it passes as it is.
struct Packing {
  explicit Packing(const Expr& like) : type(type_of(like)), varies(like.shape().size()) {}

  bool is_plain() const;
  /// The values to carry. `array` is one that is no longer needed, if there is any.
  std::vector<Expr> pack(const Expr& x, const Expr& array = {}) const;
  /// From the carries at `next`, which it moves past them.
  Expr unpack(KnownValues& known, const std::vector<Expr>& carried, std::size_t& next) const;

  Type type;
  std::vector<bool> varies;
};

/// Whether the size is worked out within `body`, and so may differ from step to step.
bool is_computed_in(const Dim& size, const Scope* body);

/// A body's output with the sizes that the file declares for it, where `body` computes them. They are checked as the
/// model runs.
Expr with_declared_sizes(Call& call, const Value& output, const Declaration& declared, const Scope* body);

Expr loop_op(Call& call);

}  // namespace gyre::onnx_import
