#pragma once

#include <span>

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/codegen/assembler.hpp"

namespace gyre::cpu {

/// What a region does for one vector of its extent. The pointer of each load and store is a position in `views`.
struct ElementCode {
  ElementCode(const RowPlan& plan, std::span<const RowInstruction> region);

  struct Reduction {
    int term;
    /// Of the result.
    int view;
    bool is_sum;
  };

  VectorCode code;
  std::vector<RowView> views;
  std::vector<Reduction> line_reductions;
  std::vector<Reduction> column_reductions;
  /// For each value, as `VectorCode::users`, with the reductions' terms as results.
  std::vector<std::vector<int>> users;
};

/// Whether the map's function has a form in generated code.
bool can_trace(const RowInstruction& map);

/// `a + b`, or the larger of the two, where NaN in either gives NaN.
int combine(VectorCode& code, bool is_sum, int a, int b);
/// Lane i of the result is the reduction of all lanes of `parts[i]`.
int reduce_lanes(VectorCode& code, bool is_sum, std::vector<int> parts, int lanes);
/// As `code.add`, in the instructions that suit the processor.
int add_for(const Assembler::Traits& traits, VectorCode& code, const VectorInstruction& instruction);

}  // namespace gyre::cpu
