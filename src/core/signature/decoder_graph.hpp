#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/expr.hpp"

namespace gyre {

/// An encoder and one step of its decoder, in one graph. The encoder leads from the model's inputs to each part's
/// `first`. The step leads from `token` and each part's `given` to the rest. The batch is everywhere the first axis.
struct DecoderGraph {
  /// Ends each target, and stands before its first token.
  static constexpr std::int32_t end_token = 0;
  /// Starts the names of the step's inputs.
  static constexpr std::string_view input_prefix = "decoder/";

  struct Part {
    std::string name;
    Expr first;
    /// An input, with the run-time sizes "batch" and "source_steps".
    Expr given;
    /// Undefined in `memory`.
    Expr next;
  };

  /// What every step reads of the source. A boolean part is true at the source's real steps.
  std::vector<Part> memory;
  std::vector<Part> state;
  /// An input, int32 `[batch]`: the token before.
  Expr token;
  /// Of the next token, `[batch, tokens]`.
  Expr log_probabilities;
  /// The attention's weights, `[batch, source_steps]`. Undefined without attention.
  Expr alignment;
};

}  // namespace gyre
