#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/passes.hpp"
#include "compile/rows/row_plan.hpp"

namespace gyre {

/// One thing for a back end to do: a row program, a loop over other steps, or one node.
struct Step {
  /// Null for a block.
  const Node* node = nullptr;
  std::optional<RowPlan> rows;
  std::vector<Step> body;

  std::vector<Expr> reads;
  std::vector<Expr> writes;
  /// The values of its own scope that nothing needs after it, so that their memory can serve again.
  std::vector<Expr> last_uses;
};

/// The steps that give `results`, for any device. Inputs, sizes and constants take no step.
std::vector<Step> make_schedule(const Program& program, std::span<const Expr> results, const Passes& passes);

/// Pass 6 between row loops: a state is stored once for each step, and what only such loops read is left to the back
/// end to lay out.
void trim_stored_sequences(std::vector<Step>& steps, std::span<const Expr> results);

std::string describe(const std::vector<Step>& steps, const std::string& indent = {});

}  // namespace gyre
