// Instruction selection for row programs, shared by loops and blocks. Slices, reshapes and transposes emit nothing:
// they become views of their operand's buffer. Kernels want contiguous lines, so an instruction visits the axes in the
// order in which its operands lie in memory, and only an operand that still does not fit is copied.
#include "compile/rows/row_lowering.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

using AxisOrder = std::vector<std::size_t>;

/// The axes that have more than one element, from the largest stride to the smallest if those are known.
AxisOrder memory_order(const Strided& view) {
  AxisOrder order;
  for (std::size_t axis = 0; axis < view.axes.size(); ++axis) {
    if (view.axes[axis].size != 1) order.push_back(axis);
  }
  const auto stride = [&](std::size_t axis) -> const Dim& { return view.axes[axis].stride; };
  if (std::ranges::all_of(order, [&](std::size_t axis) { return stride(axis).is_constant(); })) {
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t axis) { return stride(axis).value(); });
  } else {
    std::ranges::stable_partition(order, [&](std::size_t axis) { return stride(axis) != 1; });
  }
  return order;
}

Strided in_order(const Strided& view, const AxisOrder& order) {
  Strided result{view.buffer, view.offset};
  for (const std::size_t axis : order) result.axes.push_back(view.axes[axis]);
  return result;
}

/// Gives `view` the strides with which it is contiguous when its axes are visited in `order`.
Strided laid_out(Strided view, const AxisOrder& order) {
  const Strided dense = contiguous(view.buffer, in_order(view, order).shape());
  for (std::size_t i = 0; i < order.size(); ++i) view.axes[order[i]] = dense.axes[i];
  return view;
}

bool has_contiguous_lines(const Strided& view) {
  return view.axes.empty() || view.axes.back().size == 1 || view.axes.back().stride == 0 ||
         view.axes.back().stride == 1;
}

Strided part_along(Strided view, std::size_t axis, const Dim& begin, const Dim& size) {
  view.offset = view.offset + begin * view.axes[axis].stride;
  view.axes[axis].size = size;
  return view;
}

Strided transposed(const Strided& view, const Node& node, RowRange rows, RowRange operand_range) {
  AxisOrder order;
  for (int axis = 0; axis < node.output().rank(); ++axis) {
    if (!rows.holds(axis)) order.push_back(operand_range.within_row(node.attributes.ints[axis]));
  }
  return in_order(view, order);
}

}  // namespace

Strided RowLowering::new_buffer(const Shape& shape, Storage storage, const Expr& tensor) {
  plan_.buffers.push_back({storage, element_count(shape), tensor});
  return contiguous(static_cast<int>(plan_.buffers.size()) - 1, shape);
}

RowInstruction& RowLowering::emit(RowOp op, const Strided& result, const std::vector<Strided>& operands) {
  RowInstruction instruction{.op = op, .result = RowView::of(result), .phase = phase_};
  for (const Strided& operand : operands) instruction.operands.push_back(RowView::of(operand));
  return plan_.instructions.emplace_back(std::move(instruction));
}

RowInstruction& RowLowering::emit_elementwise(RowOp op, Strided result, std::vector<Strided> operands) {
  const AxisOrder order = memory_order(result);
  const Shape shape = result.shape();
  for (Strided& operand : operands) operand = in_order(stretched(operand, shape), order);
  result = in_order(result, order);
  if (op != RowOp::copy) {
    for (Strided& operand : operands) {
      if (has_contiguous_lines(operand)) continue;
      for (ViewAxis& axis : operand.axes) axis.size = axis.stride == 0 ? Dim(1) : axis.size;
      operand = contiguous_copy(operand);
    }
  } else if (!has_contiguous_lines(result) || !has_contiguous_lines(operands[0])) {
    // Lines of one element can lie anywhere.
    result.axes.push_back({1, 0});
    operands[0].axes.push_back({1, 0});
  }
  return emit(op, result, operands);
}

Strided RowLowering::contiguous_copy(const Strided& view) {
  Strided result = new_buffer(view.shape());
  copy(result, view);
  return result;
}

Strided RowLowering::with_shape(const Strided& view, const Shape& shape) {
  const std::optional<Strided> same = reshaped(view, shape);
  return same ? *same : contiguous(contiguous_copy(view).buffer, shape);
}

/// As `[lines, width]`, or as `[matrices, lines, width]`.
Strided RowLowering::as_lines(const Strided& view, std::int64_t matrices) {
  const Shape own = view.shape();
  Shape shape{element_count({own.begin(), own.end() - 1}) / matrices, own.back()};
  if (matrices > 1) shape.insert(shape.begin(), matrices);
  const Strided lines = with_shape(view, shape);
  return has_contiguous_lines(lines) ? lines : contiguous_copy(lines);
}

void RowLowering::transfer(RowOp op, RowPhase phase, const Strided& view, const Expr& tensor, const Expr& x,
                           RowRange rows, bool has_steps) {
  // In the tensor, the axes before the rows are one axis of lines, and those after them one of columns.
  const Shape& shape = x.shape();
  const bool has_rows = rows.count > 0 && !rows.shared;
  const Dim after = element_count({shape.begin() + (has_rows ? rows.first + rows.count : 0), shape.end()});
  const Dim before = has_rows ? element_count({shape.begin(), shape.begin() + rows.first}) : 1;
  const Dim gap = element_count({shape.begin() + rows.first, shape.end()});
  const Strided lines = as_lines(with_shape(view, after == 1 ? Shape{1, before} : Shape{before, after}), 1);
  RowInstruction& instruction = emit(op, lines);
  instruction.phase = phase;
  instruction.transfer = {tensor, has_steps ? element_count(shape) : 0, has_rows ? after : 0, before == 1 ? 0 : gap,
                          after == 1 && before != 1 ? gap : 1};
}

Strided RowLowering::import_shared(const Expr& x, const Shape& shape) {
  if (x.dtype() != boolean) return new_buffer(shape, Storage::tensor_shared, x);
  Strided view = new_buffer(shape, Storage::converted);
  transfer(RowOp::load, RowPhase::setup, view, x, x, {}, false);
  return view;
}

Strided RowLowering::view_of(const Expr& x, RowRange rows) {
  if (const auto own = views_.find(x); own != views_.end()) return with_shape(own->second, row_shape(x.shape(), rows));
  const auto key = std::tuple(x.node()->id, x.output(), rows);
  if (!imported_.contains(key)) imported_[key] = import_value(x, rows);
  return imported_[key];
}

Strided RowLowering::mapped(const Op& function, const Shape& shape, std::vector<Strided> operands, bool on_integers) {
  Strided result = new_buffer(shape);
  std::optional<AxisOrder> shared_order;
  for (const Strided& operand : operands) {
    if (operand.shape() != shape) continue;
    shared_order =
        !shared_order || shared_order == memory_order(operand) ? memory_order(operand) : memory_order(result);
  }
  if (shared_order) result = laid_out(result, *shared_order);
  RowInstruction& instruction = emit_elementwise(RowOp::map, result, std::move(operands));
  instruction.function = &function;
  instruction.on_integers = on_integers;
  return result;
}

/// One axis at a time. The contiguous one goes last, as it is the dearest to reduce and least is left by then.
Strided RowLowering::reduced(Strided view, const Shape& shape, bool is_sum) {
  while (view.shape() != shape) {
    if (!has_contiguous_lines(in_order(view, memory_order(view)))) view = contiguous_copy(view);
    AxisOrder order = memory_order(view);
    auto chosen = std::find_if(order.rbegin() + 1, order.rend(),
                               [&](std::size_t axis) { return view.axes[axis].size != shape[axis]; });
    const bool along_lines = chosen == order.rend();
    const std::size_t axis = along_lines ? order.back() : *chosen;
    if (!along_lines) std::rotate(chosen.base() - 1, chosen.base(), order.end() - 1);
    Shape left = view.shape();
    left[axis] = 1;
    const Strided result = laid_out(new_buffer(left), order);
    emit(along_lines ? (is_sum ? RowOp::line_sum : RowOp::line_max) : (is_sum ? RowOp::column_sum : RowOp::column_max),
         in_order(result, order), {in_order(view, order)});
    view = result;
  }
  return view;
}

/// A concatenation, or a pad, which is one with zeros.
Strided RowLowering::joined(const Node& node, RowRange rows, const std::vector<Strided>& parts) {
  Strided whole = new_buffer(row_shape(node.output().shape(), rows));
  const std::size_t axis = rows.within_row(node.attributes.ints[0]);
  Dim begin = 0;
  const auto append = [&](const Strided& part, const Dim& size) {
    copy(part_along(whole, axis, begin, size), part);
    begin = begin + size;
  };
  const auto append_zeros = [&](const Dim& size) {
    if (size != 0) append(import_shared(node.output().graph().constant(0.0F), {}), size);
  };
  if (node.op == &op::pad) append_zeros(node.attributes.dims[0]);
  for (const Strided& part : parts) append(part, part.axes[axis].size);
  append_zeros(whole.axes[axis].size - begin);
  return whole;
}

Strided RowLowering::product(const Node& node, RowRange rows, const std::vector<Strided>& operands) {
  const Shape shape = row_shape(node.output().shape(), rows);
  if (operands.size() == 1) {
    ProductWeights weights = weights_of(node);
    const Strided lines = as_lines(operands[0], weights.matrices);
    Strided result = new_buffer(shape);
    emit(RowOp::product, as_lines(result, weights.matrices), {lines}).weights = std::move(weights);
    return result;
  }
  // Each row has its own matrices: the sum over k of a[m, k, 1] b[1, k, n].
  std::vector<Strided> factors = operands;
  for (std::size_t i = 0; i < 2; ++i) {
    std::vector<ViewAxis>& axes = factors[i].axes;
    if (node.attributes.ints[i] != 0) std::swap(axes[axes.size() - 2], axes.back());
    axes.insert(axes.end() - (i == 0 ? 0 : 2), {1, 0});
  }
  Shape terms = factors[0].shape();
  terms.back() = shape.back();
  Shape sums = terms;
  sums[sums.size() - 2] = 1;
  return with_shape(reduced(mapped(op::multiply, terms, factors), sums, true), shape);
}

void RowLowering::lower(const Node& node, RowRange rows) {
  const Op* op = node.op;
  const Expr x = node.output();
  const std::vector<RowRange> ranges = operand_rows(node, rows).value_or(std::vector<RowRange>());
  std::vector<Strided> in;
  in.reserve(ranges.size());
  for (std::size_t i = 0; i < ranges.size(); ++i) in.push_back(view_of(node.operands[i], ranges[i]));
  const Shape shape = row_shape(x.shape(), rows);

  Strided result;
  if (op->traits.view || (op == &op::cast && node.operands[0].dtype() == boolean)) {
    result = with_shape(in[0], shape);
  } else if (op == &op::transpose) {
    result = transposed(in[0], node, rows, ranges[0]);
  } else if (op == &op::slice) {
    result =
        part_along(in[0], rows.within_row(node.attributes.ints[0]), node.attributes.dims[0], node.attributes.dims[1]);
  } else if (op == &op::sum || op == &op::max) {
    result = reduced(in[0], shape, op == &op::sum);
  } else if (op == &op::concat || op == &op::pad) {
    result = joined(node, rows, in);
  } else if (op == &op::matmul || op == &op::batch_matmul) {
    result = product(node, rows, in);
  } else if (op == &op::broadcast) {
    copy(result = new_buffer(shape), in[0]);
  } else {
    result = mapped(*op, shape, in, node.operands[0].dtype() == int32);
  }
  views_[x] = result;
}

void RowLowering::accumulate(const Strided& view, int accumulator) {
  emit_elementwise(RowOp::accumulate, contiguous(accumulator, view.shape()), {view});
}

void RowLowering::lower_sum(const Node& node, RowRange rows, int accumulator) {
  const Strided first = view_of(node.operands[0], rows);
  const Shape& shape = node.output().shape();
  if (node.op == &op::sum) return accumulate(reduced(first, row_shape(shape, rows), true), accumulator);
  const std::int64_t matrices = element_count({shape.begin(), shape.end() - 2}).value();
  Shape sums(shape.end() - 2, shape.end());
  if (matrices > 1) sums.insert(sums.begin(), matrices);
  emit(RowOp::accumulate_outer, contiguous(accumulator, sums),
       {as_lines(first, matrices), as_lines(view_of(node.operands[1], rows), matrices)});
}

}  // namespace gyre
