#pragma once

#include <optional>
#include <string>

#include "compile/rows/body_facts.hpp"
#include "compile/rows/node_rows.hpp"
#include "core/graph/rows.hpp"

namespace gyre {

/// Which axis of each value in a loop's body holds the independent rows, and whether a row program can run the loop.
class LoopRows {
 public:
  /// With `batched`, the rows are those of the lengths, or else the first axis of the first state. Otherwise the whole
  /// body is one row, which suits any loop without lengths.
  LoopRows(const Loop& loop, const BodyFacts& facts, bool batched);

  /// Whether such rows exist.
  bool exist() const { return count_.has_value(); }
  bool batched() const { return batched_; }
  Dim count() const { return count_.value_or(0); }

  RowAxis axis(const Expr& x) const { return batched_ ? axes_(x) : 0; }
  /// For a value that has the rows, or a result that should have them on its first axis.
  RowRange range(const Expr& x) const { return batched_ ? RowRange{std::max(axis(x), 0), 1} : RowRange{}; }
  RowRange range(const Loop::Output& output) const { return output.per_row ? RowRange{0, 1} : range(output.value); }
  /// Whether a row program can compute the node for each row.
  bool can_compute(const Node& node) const;
  /// Whether the node chooses its first value in the active rows, and so is that value wherever a row program runs.
  bool is_mask(const Node& node) const;

  /// Whether the carry is a sum over the rows and steps.
  bool is_accumulator(std::size_t carry) const { return is_accumulator_[carry]; }
  /// The terms that an accumulator gains at each step: sums over the rows, or in a body of one row any values.
  std::vector<Expr> summands(std::size_t carry) const;
  /// For a summand that is a sum over the rows: where its operands have them.
  std::optional<RowRange> summed_rows(const Expr& summand) const;

  /// What a step computes for each row, in order.
  std::vector<Node*> nodes() const;
  /// Empty if a row program can run the loop. Otherwise what prevents that, and what to write instead.
  std::string obstacle() const;

 private:
  bool has_rows(const Expr& x, RowRange range) const;
  bool is_masked(Expr x) const;
  bool keeps_rows(std::size_t carry) const;
  std::string explain(const Node& node) const;

  const Loop& loop_;
  const BodyFacts& facts_;
  bool batched_;
  std::optional<Dim> count_;
  RowAxes axes_;
  std::vector<bool> is_accumulator_;
};

/// From the fastest to the most general.
enum class LoopForm : std::uint8_t {
  /// A row program with a row for each row of the batch.
  rows,
  /// A row program whose only row is the whole body.
  one_row,
  /// The body is scheduled like any other graph, and runs once for each step.
  step_by_step
};

struct LoopChoice {
  LoopForm form;
  /// Why no faster form fits. Empty if there is none, as for a loop with no batch that runs as one row, and for
  /// one that is no recurrence, such as those that are split off to draw masks.
  std::string reason;
};

/// A loop with lengths gets `rows` or `step_by_step`, and can run in the latter only once they are written as masks.
LoopChoice choose_form(const Loop& loop);

}  // namespace gyre
