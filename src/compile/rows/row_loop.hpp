#pragma once

#include "compile/program.hpp"
#include "compile/rows/loop_rows.hpp"
#include "compile/rows/row_plan.hpp"

namespace gyre {

struct LoopPlan {
  LoopChoice choice;
  /// Unless it runs step by step. The phases before, inside and after the steps are not marked yet.
  std::optional<RowPlan> rows;
};

LoopPlan plan_loop(const Node& node, std::span<const RecomputedState> recomputed);

}  // namespace gyre
