#include "compile/rows/row_plan.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {

std::optional<RowInstruction> with_extent(RowInstruction instruction, const Shape& extent) {
  const Shape own = extent_of(instruction).shape();
  if (own == extent) return instruction;
  const std::ptrdiff_t kept = reduces_columns(instruction) ? 2 : reduces_lines(instruction) ? 1 : 0;
  if (is_product(instruction) || element_count(own) != element_count(extent) ||
      !std::equal(own.end() - kept, own.end(), extent.end() - kept)) {
    return std::nullopt;
  }
  bool fits = true;
  for_each_view(instruction, [&](RowView& view) {
    const std::optional<Strided> moved = reshaped(stretched(view.strided(), own), extent);
    fits = fits && moved && (extent.back() == 1 || moved->axes.back().stride == 0 || moved->axes.back().stride == 1);
    if (!fits) return;
    const std::int64_t group_stride = view.group_stride;
    view = RowView::of(*moved);
    view.group_stride = group_stride;
  });
  return fits ? std::optional(std::move(instruction)) : std::nullopt;
}

bool RowPlan::has_phase(RowPhase phase) const {
  return std::ranges::find(instructions, phase, &RowInstruction::phase) != instructions.end();
}

bool RowPlan::is_whole_temporary(const RowView& view) const {
  return buffer(view).storage == Storage::chunk && view.count() == buffer(view).size && view.is_contiguous();
}

std::vector<RowView> views_read(const RowInstruction& instruction) {
  return instruction.op == RowOp::store ? std::vector<RowView>{instruction.result} : instruction.operands;
}

std::vector<Expr> sizes_used(const RowPlan& plan) {
  std::vector<Expr> sizes;
  const auto add = [&](std::initializer_list<Dim> dims) {
    for (const Dim& dim : dims) collect_atoms(dim, sizes);
  };
  const auto add_view = [&](const RowView& view) {
    add({view.offset, view.height, view.width, view.line_stride});
    for (const ViewAxis& axis : view.outer) add({axis.size, axis.stride});
  };
  add({plan.rows});
  for (const RowBuffer& buffer : plan.buffers) add({buffer.size});
  for (const RowInstruction& instruction : plan.instructions) {
    for_each_view(instruction, add_view);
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
  constexpr std::string_view names[] = {"setup",     "start",  "before", "checkpoint",
                                        "recompute", "inside", "after",  "finish"};
  return names[static_cast<int>(phase)];
}

std::string describe(const RowInstruction& instruction) {
  constexpr std::string_view names[] = {"",           "copy",    "line_sum",   "line_max",         "column_sum",
                                        "column_max", "product", "accumulate", "accumulate_outer", "load",
                                        "store"};
  if (instruction.op == RowOp::map) return std::string(instruction.function->name);
  const std::string_view name = names[static_cast<int>(instruction.op)];
  if (instruction.op == RowOp::accumulate_outer) return message(name, " ", instruction.result.shape());
  if (instruction.op != RowOp::product) return std::string(name);
  Shape weights = instruction.result.shape();
  weights[weights.size() - 2] = instruction.weights.depth;
  return message(instruction.weights.is_int8 ? "int8 " : "", name, " ", weights);
}

std::size_t region_end(const RowPlan& plan, std::size_t first) {
  const int region = plan.instructions[first].region;
  std::size_t end = first + 1;
  while (region >= 0 && end < plan.instructions.size() && plan.instructions[end].region == region) ++end;
  return end;
}

std::string describe(const RowPlan& plan, std::size_t first, bool is_brief) {
  const RowInstruction& instruction = plan.instructions[first];
  std::string text = describe(instruction);
  const std::size_t end = region_end(plan, first);
  const std::size_t skipped = is_brief && end - first > 4 ? end - first - 2 : 0;
  if (skipped > 0) text += message("+", skipped, " more");
  for (std::size_t i = first + 1 + skipped; i < end; ++i) text += "+" + describe(plan.instructions[i]);
  const RowView& extent = extent_of(instruction);
  const bool is_matrix = instruction.region >= 0 && extent.count() != extent.width;
  return is_matrix ? message(text, " ", extent.shape()) : text;
}

}  // namespace gyre
