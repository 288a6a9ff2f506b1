#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/passes.hpp"
#include "compile/rows/row_plan.hpp"

namespace gyre {

struct FlatPlan;

/// One thing for a back end to do: a row program, a loop that runs the items of `body` at each step, or one node.
struct ScheduleItem {
  /// Null for a block.
  const Node* node = nullptr;
  std::optional<RowPlan> rows;
  /// In the place of the whole graph, or of a loop's `body` wherever its sizes allow.
  std::shared_ptr<const FlatPlan> flat;
  std::vector<ScheduleItem> body;
  /// For a loop: why it has no faster form.
  std::string reason;
  /// A row loop that may run at the same time as the item before it, and as all that that one may.
  bool is_beside_previous = false;

  std::vector<Expr> reads;
  std::vector<Expr> writes;
  /// The values of its own scope that nothing needs after it, so that their memory can serve again.
  std::vector<Expr> last_uses;
};

/// The items that give `results`, in order, for any device. Inputs, sizes and constants need none.
std::vector<ScheduleItem> make_schedule(const Program& program, std::span<const Expr> results, const Passes& passes,
                                        const Target& target);

/// For a processor with vectors of `lanes` floats: puts flat programs where they are faster.
void use_flat_programs(std::vector<ScheduleItem>& items, std::span<const Expr> results, int lanes);

/// Between row loops: a state is stored once for each step, and what only such loops read is left to the back
/// end to lay out.
void trim_stored_sequences(std::vector<ScheduleItem>& items, std::span<const Expr> results);
/// Sets `Transfer::is_row_major`, once the plans are complete.
void order_private_tensors(std::vector<ScheduleItem>& items);

/// Brings row loops that do not depend on one another together, and sets `is_beside_previous`.
void gather_independent_loops(std::vector<ScheduleItem>& items);

std::string describe(const std::vector<ScheduleItem>& items, const std::string& indent = {});

}  // namespace gyre
