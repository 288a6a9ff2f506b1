#pragma once

#include <optional>

#include "compile/rows/row_lowering.hpp"
#include "core/graph/rows.hpp"

namespace gyre {

/// Which axis of each value in a loop's body holds the independent rows.
class LoopRows {
 public:
  /// With `batched`, they are the rows of the lengths, or else the first axis of the first state. Otherwise the whole
  /// body is one row, which suits any loop without lengths.
  LoopRows(const Loop& loop, const BodyFacts& facts, bool batched);

  /// Whether such rows exist.
  bool exist() const { return count_.has_value(); }
  bool batched() const { return batched_; }
  Dim count() const { return count_.value_or(0); }

  RowAxis axis(const Expr& x) const { return batched_ ? axes_(x) : 0; }
  /// For a value that has the rows, or a result that should have them on its first axis.
  RowRange range(const Expr& x) const { return batched_ ? RowRange{std::max(axis(x), 0), 1} : RowRange{}; }
  /// Whether the carry is a sum over the rows and steps.
  bool is_accumulator(std::size_t carry) const { return is_accumulator_[carry]; }
  /// Whether a row program can compute the node for each row.
  bool can_compute(const Node& node) const;

 private:
  const Loop& loop_;
  bool batched_;
  std::optional<Dim> count_;
  RowAxes axes_;
  std::vector<bool> is_accumulator_;
};

/// The loop as a row program whose phases are not marked yet; nothing if it has no such form.
std::optional<RowPlan> lower_loop(const Node& node, bool batched);

}  // namespace gyre
