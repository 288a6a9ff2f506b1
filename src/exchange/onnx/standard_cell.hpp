#pragma once

#include <optional>

#include "core/loops/loop.hpp"
#include "exchange/onnx/file.hpp"

namespace gyre {

/// A loop as one of ONNX's LSTM, GRU and RNN ops.
struct StandardCell {
  const char* op = nullptr;
  /// The carries that are the op's states: h, and then c for an LSTM.
  std::vector<std::size_t> states;
  /// In ONNX's shapes and gate order. There are no peepholes if that tensor is empty.
  Tensor input_weights;
  Tensor state_weights;
  Tensor biases;
  Tensor peepholes;
  std::vector<OnnxAttribute> attributes;
};

/// Reads the equations and the weights off the loop's body.
/// Gives nothing unless the op computes all of the loop's results exactly.
std::optional<StandardCell> match_standard_cell(const Loop& loop);

}  // namespace gyre
