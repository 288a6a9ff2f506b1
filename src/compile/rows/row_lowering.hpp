#pragma once

#include <map>
#include <tuple>

#include "compile/rows/node_rows.hpp"
#include "compile/rows/row_plan.hpp"

namespace gyre {

/// Turns nodes into instructions. Loops and blocks differ in how they import values from outside.
class RowLowering {
 public:
  RowLowering() = default;
  RowLowering(const RowLowering&) = delete;
  RowLowering& operator=(const RowLowering&) = delete;
  virtual ~RowLowering() = default;

 protected:
  /// For a node that `operand_rows` accepts, and that does not sum over its rows.
  void lower(const Node& node, RowRange rows);
  /// Adds a node that sums over its rows to an accumulator.
  void lower_sum(const Node& node, RowRange rows, int accumulator);
  void accumulate(const Strided& view, int accumulator);

  /// With the axes that one row has of `x`.
  Strided view_of(const Expr& x, RowRange rows);
  /// A view of a value that the program did not compute.
  virtual Strided import_value(const Expr& x, RowRange rows) = 0;
  Strided import_shared(const Expr& x, const Shape& shape);

  Strided new_buffer(const Shape& shape, Storage storage = Storage::chunk, const Expr& tensor = {});
  void copy(const Strided& to, const Strided& from) { emit_elementwise(RowOp::copy, to, {from}); }
  /// A load or a store, of a tensor that holds `x` for each step if `has_steps`, and else once.
  void transfer(RowOp op, RowPhase phase, const Strided& view, const Expr& tensor, const Expr& x, RowRange rows,
                bool has_steps);

  RowPlan plan_;
  std::unordered_map<Expr, Strided> views_;
  /// Of the instructions that are emitted now.
  RowPhase phase_ = RowPhase::before;

 private:
  RowInstruction& emit(RowOp op, const Strided& result, const std::vector<Strided>& operands = {});
  RowInstruction& emit_elementwise(RowOp op, Strided result, std::vector<Strided> operands);
  /// The result of an elementwise op, laid out as its operands are.
  Strided mapped(const Op& function, const Shape& shape, std::vector<Strided> operands, bool on_integers = false);
  Strided reduced(Strided view, const Shape& shape, bool is_sum);
  Strided joined(const Node& node, RowRange rows, const std::vector<Strided>& parts);
  Strided product(const Node& node, RowRange rows, const std::vector<Strided>& operands);

  /// These two copy the view if they must.
  Strided with_shape(const Strided& view, const Shape& shape);
  Strided as_lines(const Strided& view, std::int64_t matrices);
  Strided contiguous_copy(const Strided& view);

  std::map<std::tuple<std::int64_t, int, RowRange>, Strided> imported_;
};

}  // namespace gyre
