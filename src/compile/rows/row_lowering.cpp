// Instruction selection for row programs, shared by loops and blocks. `operand_rows` says whether a node can be
// computed row by row, and `RowLowering::lower` emits its instructions. Slices, reshapes and most transposes emit none:
// they become views of their operand's buffer.
#include "compile/rows/row_lowering.hpp"

#include <algorithm>
#include <utility>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/ops/elementwise.hpp"

namespace gyre {
namespace {

/// The axes that make a row's lines and columns, or -1 where there is none. Other axes must have the size 1.
std::optional<std::pair<int, int>> part_axes(const Shape& shape, RowRange rows) {
  int line = -1;
  int column = -1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (rows.holds(axis)) continue;
    if (line >= 0 && shape[static_cast<std::size_t>(line)] != 1) return std::nullopt;
    line = std::exchange(column, axis);
  }
  return std::pair(line, column);
}

Shape part_of(const Shape& shape, int begin, int end) { return {shape.begin() + begin, shape.begin() + end}; }
Shape row_sizes(const Shape& shape, RowRange rows) { return part_of(shape, rows.first, rows.first + rows.count); }

std::optional<RowRange> broadcast_rows(const Expr& operand, const Expr& result, RowRange rows) {
  const int missing = result.rank() - operand.rank();
  Shape aligned = operand.shape();
  aligned.insert(aligned.begin(), static_cast<std::size_t>(missing), 1);
  const Shape own = row_sizes(aligned, rows);
  const bool shared = own != row_sizes(result.shape(), rows);
  if (shared && element_count(own) != 1) return std::nullopt;
  const int first = std::max(0, rows.first - missing);
  return RowRange{first, std::max(0, rows.first + rows.count - missing) - first, shared};
}

std::optional<RowRange> reshape_rows(const Shape& from, const Shape& to, RowRange rows) {
  if (element_count(from) != element_count(to)) return std::nullopt;
  if (rows.count == 0) return rows;
  const Dim leading = element_count(part_of(to, 0, rows.first));
  const Dim count = element_count(row_sizes(to, rows));
  for (int first = 0; first <= std::ssize(from); ++first) {
    if (element_count(part_of(from, 0, first)) != leading) continue;
    for (int end = first; end <= std::ssize(from); ++end) {
      if (element_count(part_of(from, first, end)) == count) return RowRange{first, end - first};
    }
  }
  return std::nullopt;
}

/// A transpose that leaves each row's elements in their order is a view.
std::optional<RowRange> transpose_rows(const Node& node, RowRange rows) {
  const std::vector<std::int64_t>& order = node.attributes.ints;
  if (rows.count != 1) return std::nullopt;
  std::vector<std::int64_t> moved;
  for (int axis = 0; axis < std::ssize(order); ++axis) {
    if (axis != rows.first && node.output().shape(axis) != 1) moved.push_back(order[static_cast<std::size_t>(axis)]);
  }
  if (!std::ranges::is_sorted(moved)) return std::nullopt;
  return RowRange{static_cast<int>(order[static_cast<std::size_t>(rows.first)]), 1};
}

/// Beside `floating_functions`, what every back end's row programs can apply to elements. Any other op runs on its own.
constexpr const Op* row_operators[] = {&op::broadcast, &op::cast,        &op::select,    &op::negate,   &op::abs,
                                       &op::sign,      &op::logical_not, &op::add,       &op::subtract, &op::multiply,
                                       &op::divide,    &op::maximum,     &op::minimum,   &op::less,     &op::less_equal,
                                       &op::equal,     &op::logical_and, &op::logical_or};

bool has_kernel(const Node& node) {
  const Op* op = node.op;
  if (std::ranges::count(floating_functions, op) == 0 && std::ranges::count(row_operators, op) == 0) return false;
  const Expr result = node.output();
  if (!fits_in_words(result) || !std::ranges::all_of(node.operands, fits_in_words)) return false;
  const auto is_int = [](const Expr& x) { return x.dtype() == int32; };
  if (op == &op::less || op == &op::less_equal || op == &op::equal) return true;
  if (op == &op::cast) return result.dtype() == float32;
  return !is_int(result) && std::ranges::none_of(node.operands, is_int);
}

/// Describes `matrix` as rectangles of the tensors that it is sliced, transposed or concatenated from. `window` is the
/// part of the weights to fill, and `depth_from` and `column_from` are where that part begins in `matrix`.
void add_pieces(ProductWeights& weights, const Expr& matrix, bool transposed, const ProductWeights::Piece& window,
                Dim depth_from, Dim column_from) {
  const Node& node = *matrix.node();
  const auto has_fixed_shape = [](const Expr& x) { return std::ranges::all_of(x.shape(), &Dim::is_constant); };
  const bool is_constant = has_fixed_shape(matrix) && std::ranges::all_of(node.operands, has_fixed_shape);
  const bool along_depth = !node.attributes.ints.empty() && (node.attributes.ints[0] == 0) != transposed;
  Dim& from = along_depth ? depth_from : column_from;
  // Only a leaf is sure to exist as a tensor; anything else may live inside a block.
  const auto is_shallow = [&](const Expr& x) {
    const bool is_part = made_by(x, op::slice) && !can_fail(*x.node());
    const Expr& whole = is_part ? x.node()->operands[0] : x;
    return whole.node()->operands.empty() && has_fixed_shape(whole);
  };
  if (is_constant && node.op == &op::transpose && node.attributes.ints[0] == 1 && is_shallow(node.operands[0])) {
    return add_pieces(weights, node.operands[0], !transposed, window, depth_from, column_from);
  }
  if (is_constant && node.op == &op::slice && !can_fail(node) && is_shallow(node.operands[0])) {
    from = from + node.attributes.dims[0];
    return add_pieces(weights, node.operands[0], transposed, window, depth_from, column_from);
  }
  if (is_constant && node.op == &op::concat && std::ranges::all_of(node.operands, is_shallow)) {
    ProductWeights::Piece part = window;
    for (const Expr& operand : node.operands) {
      Dim& size = along_depth ? part.depth : part.columns;
      size = operand.shape(static_cast<int>(node.attributes.ints[0]));
      add_pieces(weights, operand, transposed, part, 0, 0);
      Dim& begin = along_depth ? part.depth_begin : part.column_begin;
      begin = begin + size;
    }
    return;
  }
  ProductWeights::Piece piece = window;
  piece.tensor = matrix;
  piece.depth_stride = transposed ? 1 : matrix.shape(1);
  piece.column_stride = transposed ? matrix.shape(1) : 1;
  piece.offset = depth_from * piece.depth_stride + column_from * piece.column_stride;
  weights.pieces.push_back(piece);
}

ProductWeights weights_of(const Node& product) {
  ProductWeights weights{product.operands[1], product.attributes.ints[0] != 0, product.operands[0].shape(-1),
                         product.output().shape(-1)};
  add_pieces(weights, weights.matrix, weights.transposed, {.depth = weights.depth, .columns = weights.columns}, 0, 0);
  return weights;
}

}  // namespace

std::optional<RowView> row_part(const Shape& shape, RowRange rows) {
  const auto axes = part_axes(shape, rows);
  if (!axes) return std::nullopt;
  const auto size = [&](int axis) { return axis < 0 ? Dim(1) : shape[static_cast<std::size_t>(axis)]; };
  return RowView{.height = size(axes->first), .width = size(axes->second), .line_stride = size(axes->second)};
}

bool sums_rows(const Node& node, RowRange rows) {
  if (node.op == &op::outer_sum) return true;
  return node.op == &op::sum && element_count(row_sizes(node.operands[0].shape(), rows)) !=
                                    element_count(row_sizes(node.output().shape(), rows));
}

std::optional<std::vector<RowRange>> operand_rows(const Node& node, RowRange rows) {
  const Op* op = node.op;
  if (node.operands.empty() || op == &op::loop) return std::nullopt;
  const Expr result = node.output();
  const bool all_floats = result.dtype() == float32 && fits_in_words(result) && fits_in_words(node.operands[0]);
  const int last = node.operands[0].rank() - 1;
  const bool on_columns = all_floats && last >= 0 && !rows.holds(last);
  std::vector<std::optional<RowRange>> ranges(node.operands.size(), rows);
  bool fits = false;
  if (op->traits.elementwise || op == &op::broadcast) {
    fits = has_kernel(node);
    for (std::size_t i = 0; i < ranges.size(); ++i) ranges[i] = broadcast_rows(node.operands[i], result, rows);
  } else if (op == &op::reshape || op == &op::identity || op == &op::stop_gradient) {
    fits = fits_in_words(result);
    if (op == &op::reshape) ranges[0] = reshape_rows(node.operands[0].shape(), result.shape(), rows);
  } else if (op == &op::transpose) {
    fits = fits_in_words(result);
    ranges[0] = transpose_rows(node, rows);
  } else if (op == &op::slice || op == &op::pad || op == &op::concat) {
    fits = on_columns && node.attributes.ints[0] == last && !can_fail(node);
  } else if (op == &op::sum || op == &op::max) {
    const Dim left = element_count(row_sizes(result.shape(), rows));
    fits = all_floats &&
           (left == element_count(row_sizes(node.operands[0].shape(), rows)) || (op == &op::sum && left == 1));
  } else if (op == &op::matmul || op == &op::outer_sum) {
    fits = on_columns;
    if (op == &op::matmul) ranges.pop_back();
  }
  if (!fits || (op != &op::outer_sum && !row_part(result.shape(), rows))) return std::nullopt;
  std::vector<RowRange> checked;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const std::optional<RowRange> range = ranges[i];
    if (!range || !row_part(node.operands[i].shape(), *range)) return std::nullopt;
    checked.push_back(*range);
  }
  return checked;
}

RowView RowLowering::new_buffer(const RowView& part, Storage storage, const Expr& tensor) {
  plan_.buffers.push_back({storage, part.height * part.width, tensor});
  return {static_cast<int>(plan_.buffers.size()) - 1, 0, part.height, part.width, part.width};
}

RowInstruction& RowLowering::emit(RowOp op, const RowView& result, std::vector<RowView> operands) {
  return plan_.instructions.emplace_back(RowInstruction{op, result, std::move(operands)});
}

Transfer RowLowering::transfer_for(const Expr& tensor, const Expr& x, RowRange rows, bool has_steps) {
  const Shape& shape = x.shape();
  const auto stride = [&](int axis) { return axis < 0 ? Dim(0) : element_count(part_of(shape, axis + 1, x.rank())); };
  const auto [line, column] = part_axes(shape, rows).value_or(std::pair(-1, -1));
  return {tensor, has_steps ? element_count(shape) : 0,
          stride(rows.count > 0 && !rows.shared ? rows.first + rows.count - 1 : -1), stride(line), stride(column)};
}

RowView RowLowering::import_shared(const Expr& x, const RowView& part) {
  if (x.dtype() != boolean) return new_buffer(part, Storage::tensor_shared, x);
  RowView view = new_buffer(part, Storage::converted);
  RowInstruction& load = emit(RowOp::load, view);
  load.transfer = {.tensor = x, .line_stride = part.width, .column_stride = 1};
  load.phase = RowPhase::setup;
  return view;
}

RowView RowLowering::view_of(const Expr& x, RowRange rows) {
  if (const auto own = views_.find(x); own != views_.end()) {
    return reshaped(own->second, row_part(x.shape(), rows).value_or(own->second));
  }
  const auto key = std::tuple(x.node()->id, x.output(), rows);
  if (!imported_.contains(key)) imported_[key] = import_value(x, rows);
  return imported_[key];
}

RowView RowLowering::reshaped(RowView view, const RowView& part) {
  if (view.height == part.height && view.width == part.width) return view;
  if (view.height != 1 && view.line_stride != view.width) view = emit(RowOp::copy, new_buffer(view), {view}).result;
  return {view.buffer, view.offset, part.height, part.width, part.width};
}

RowView RowLowering::reduced(const Node& node, RowRange rows, RowView view) {
  const bool is_sum = node.op == &op::sum;
  const RowView part = row_part(node.output().shape(), rows).value_or(view);
  if (view.width != part.width) {
    view = emit(is_sum ? RowOp::line_sum : RowOp::line_max, new_buffer({.height = view.height}), {view}).result;
  }
  if (view.height != part.height && view.width == 1) {
    const RowView line = reshaped(view, {.width = view.height});
    view = emit(is_sum ? RowOp::line_sum : RowOp::line_max, new_buffer({}), {line}).result;
  } else if (view.height != part.height) {
    view = emit(is_sum ? RowOp::column_sum : RowOp::column_max, new_buffer({.width = view.width}), {view}).result;
  }
  return view;
}

void RowLowering::lower(const Node& node, RowRange rows) {
  const Op* op = node.op;
  const Expr x = node.output();
  const std::vector<RowRange> ranges = operand_rows(node, rows).value_or(std::vector<RowRange>());
  std::vector<RowView> in;
  in.reserve(ranges.size());
  for (std::size_t i = 0; i < ranges.size(); ++i) in.push_back(view_of(node.operands[i], ranges[i]));
  const RowView part = row_part(x.shape(), rows).value_or(RowView());
  const auto columns = [](RowView view, const Dim& begin, const Dim& width) {
    view.offset = view.offset + begin;
    view.width = width;
    return view;
  };

  if (op->traits.view || op == &op::transpose || (op == &op::cast && node.operands[0].dtype() == boolean)) {
    views_[x] = reshaped(in[0], part);
  } else if (op == &op::slice) {
    views_[x] = columns(in[0], node.attributes.dims[0], part.width);
  } else if (op == &op::sum || op == &op::max) {
    views_[x] = reduced(node, rows, in[0]);
  } else if (op == &op::concat) {
    const RowView whole = views_[x] = new_buffer(part);
    Dim begin = 0;
    for (const RowView& piece : in) {
      emit(RowOp::copy, columns(whole, begin, piece.width), {piece});
      begin = begin + piece.width;
    }
  } else if (op == &op::pad) {
    const RowView whole = views_[x] = new_buffer(part);
    const RowView zero = import_shared(x.graph().constant(0.0F), {});
    const Dim begin = node.attributes.dims[0];
    const Dim end = begin + in[0].width;
    if (begin != 0) emit(RowOp::copy, columns(whole, 0, begin), {zero});
    emit(RowOp::copy, columns(whole, begin, in[0].width), {in[0]});
    if (end != part.width) emit(RowOp::copy, columns(whole, end, part.width - end), {zero});
  } else if (op == &op::matmul) {
    emit(RowOp::product, views_[x] = new_buffer(part), in).weights = weights_of(node);
  } else {
    RowInstruction& instruction =
        emit(op == &op::broadcast ? RowOp::copy : RowOp::map, views_[x] = new_buffer(part), in);
    instruction.function = op;
    instruction.on_integers = node.operands[0].dtype() == int32;
  }
}

void RowLowering::accumulate(const RowView& view, int accumulator) {
  emit(RowOp::accumulate, {accumulator, 0, view.height, view.width, view.width}, {view});
}

void RowLowering::lower_sum(const Node& node, RowRange rows, int accumulator) {
  const RowView first = view_of(node.operands[0], rows);
  if (node.op == &op::sum) return accumulate(reduced(node, rows, first), accumulator);
  const RowView second = view_of(node.operands[1], rows);
  emit(RowOp::accumulate_outer, {accumulator, 0, first.width, second.width, second.width}, {first, second});
}

}  // namespace gyre
