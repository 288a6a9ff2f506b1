#include "compile/rows/row_plan.hpp"

#include <algorithm>

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {

std::vector<RowView> views_read(const RowInstruction& instruction) {
  return instruction.op == RowOp::store ? std::vector<RowView>{instruction.result} : instruction.operands;
}

std::vector<Expr> sizes_used(const RowPlan& plan) {
  std::vector<Expr> sizes;
  const auto add = [&](std::initializer_list<Dim> dims) {
    for (const Dim& dim : dims) collect_atoms(dim, sizes);
  };
  const auto add_view = [&](const RowView& view) { add({view.offset, view.height, view.width, view.line_stride}); };
  add({plan.rows});
  for (const RowBuffer& buffer : plan.buffers) add({buffer.size});
  for (const RowInstruction& instruction : plan.instructions) {
    add_view(instruction.result);
    std::ranges::for_each(instruction.operands, add_view);
    const Transfer& transfer = instruction.transfer;
    add({transfer.step_stride, transfer.row_stride, transfer.line_stride, transfer.column_stride});
    add({instruction.weights.depth, instruction.weights.columns});
  }
  if (plan.loop != nullptr) add({plan.loop->attributes.dims[0]});
  return sizes;
}

std::vector<Expr> values_read(const RowPlan& plan) {
  std::vector<Expr> values = sizes_used(plan);
  const auto add = [&](const Expr& x) {
    const auto is_x = [&](const Expr& other) { return other.is(x); };
    if (x.defined() && std::ranges::none_of(values, is_x) && std::ranges::none_of(plan.results, is_x))
      values.push_back(x);
  };
  for (const RowBuffer& buffer : plan.buffers) add(buffer.tensor);
  for (const RowInstruction& instruction : plan.instructions) {
    add(instruction.transfer.tensor);
    add(instruction.transfer.initial);
    for (const ProductWeights::Piece& piece : instruction.weights.pieces) add(piece.tensor);
  }
  for (const RowAccumulator& accumulator : plan.accumulators) add(accumulator.initial);
  if (plan.loop != nullptr) add(loop_of(*plan.loop).lengths);
  return values;
}

std::string_view to_string(RowPhase phase) {
  constexpr std::string_view names[] = {"setup", "start", "before", "inside", "after", "finish"};
  return names[static_cast<int>(phase)];
}

std::string describe(const RowInstruction& instruction) {
  constexpr std::string_view names[] = {"",           "copy",    "line_sum",   "line_max",         "column_sum",
                                        "column_max", "product", "accumulate", "accumulate_outer", "load",
                                        "store"};
  if (instruction.first_function != nullptr)
    return message(instruction.first_function->name, "+", instruction.function->name);
  if (instruction.op == RowOp::map) return std::string(instruction.function->name);
  const std::string_view name = names[static_cast<int>(instruction.op)];
  if (instruction.op == RowOp::product)
    return message(name, " ", Shape{instruction.weights.depth, instruction.weights.columns});
  if (instruction.op == RowOp::accumulate_outer)
    return message(name, " ", Shape{instruction.result.height, instruction.result.width});
  return std::string(name);
}

}  // namespace gyre
