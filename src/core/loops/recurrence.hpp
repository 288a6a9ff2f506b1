#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/loops/loop.hpp"
#include "core/loops/same_computation.hpp"

namespace gyre {

/// A traced body and how to run it. It becomes one `Loop` op, or several around copies of the body.
struct Recurrence {
  /// Over the traced scope. Unlike a real loop it may both stop and be reversed, and a carry's parameter may be
  /// undefined, or an outer value that the body should take from the carry.
  Loop loop;
  /// Further parameters of the traced scope, each with the parameter or outer value that it stands for.
  ExprPairs bindings;
  /// What the body sees as the index of the first element.
  std::int64_t first_index = 0;
  std::optional<std::int64_t> truncate_gradient;
  bool checkpoint = false;
};

struct RecurrenceResults {
  std::vector<Expr> finals;
  std::vector<Expr> stacks;
  Expr steps_taken;
};

/// Adds the loops to the current scope. `label` starts errors.
RecurrenceResults build(Graph& graph, const Recurrence& recurrence, const std::string& label);

}  // namespace gyre
