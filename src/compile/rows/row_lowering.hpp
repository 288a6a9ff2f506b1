#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "compile/rows/row_plan.hpp"

namespace gyre {

/// The axes of a value that its rows lie along.
struct RowRange {
  int first = 0;
  int count = 0;
  /// The value is the same for all rows: these axes have the size 1, and are broadcast.
  bool shared = false;

  bool holds(std::int64_t axis) const { return axis >= first && axis < first + count; }
  friend auto operator<=>(const RowRange&, const RowRange&) = default;
};

/// What one row holds of a value, as a contiguous view of no buffer; nothing if that has too many axes.
std::optional<RowView> row_part(const Shape& shape, RowRange rows);

/// For a node whose result has its rows along `rows`, the same of each operand; nothing unless a row program can
/// compute the node. For a sum over the rows, `rows` is the operand's.
std::optional<std::vector<RowRange>> operand_rows(const Node& node, RowRange rows);

/// Whether the node sums over its rows, so that its result is ready only after all of them.
bool sums_rows(const Node& node, RowRange rows);

/// Whether a tensor's elements can pass through a row program, which holds them as 32-bit words.
inline bool fits_in_words(const Expr& x) {
  return !type_of(x).array && (x.dtype() == float32 || x.dtype() == int32 || x.dtype() == boolean);
}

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
  void accumulate(const RowView& view, int accumulator);

  RowView view_of(const Expr& x, RowRange rows);
  /// A view of a value that the program did not compute.
  virtual RowView import_value(const Expr& x, RowRange rows) = 0;
  RowView import_shared(const Expr& x, const RowView& part);

  /// `part` as the whole of a new buffer.
  RowView new_buffer(const RowView& part, Storage storage = Storage::chunk, const Expr& tensor = {});
  RowInstruction& emit(RowOp op, const RowView& result, std::vector<RowView> operands = {});
  /// For a tensor that holds `x` for each step if `has_steps`, and else once.
  static Transfer transfer_for(const Expr& tensor, const Expr& x, RowRange rows, bool has_steps);

  RowPlan plan_;
  std::unordered_map<Expr, RowView> views_;

 private:
  RowView reshaped(RowView view, const RowView& part);
  RowView reduced(const Node& node, RowRange rows, RowView view);

  std::map<std::tuple<std::int64_t, int, RowRange>, RowView> imported_;
};

}  // namespace gyre
