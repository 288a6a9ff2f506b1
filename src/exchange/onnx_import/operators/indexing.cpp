// Ops that read or write elements by their positions.
#include <algorithm>
#include <numeric>

#include "core/graph/dim_terms.hpp"
#include "exchange/onnx_import/loop_builder.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

/// Up to this many runs of rows are joined as slices, and more are gathered by a table.
constexpr std::size_t max_joined_runs = 40;
constexpr std::int64_t max_table_rows = 1 << 20;

/// The element of `x` that the Loop around the node is at, if that is what `index` asks for. As a sequence of the loop,
/// work on it can be hoisted, and the model can stream.
Expr element_of_step(Call& c, const Expr& x, const Expr& index, int axis) {
  LoopBuilder* around = c.translator.loop;
  if (around == nullptr || current_scope(c.graph) != around->loop.scope || x.node()->scope == around->loop.scope ||
      around->loop.steps != x.shape(axis) || element_count(index.shape()) != 1 || !KnownValues::has_dims(index) ||
      c.known.dims(index)[0] != Dim::of(around->index())) {
    return {};
  }
  Expr steps_first;
  {
    const ReopenedScope outside(c.graph, around->loop.scope->parent);
    steps_first = move_axis(x, axis, 0);
  }
  const Shape shape = joined(joined(part_of_shape(x, 0, axis), index.shape()), part_of_shape(x, axis + 1, x.rank()));
  return reshape(around->add_sequence(steps_first), shape);
}

Expr gather_op(Call& c) {
  const Expr x = c[0];
  const Expr indices = c[1];
  const int axis = c.axis(0, x.rank());
  if (!is_integer(indices.dtype())) fail("its indices must be integers, but are ", indices);
  if (Expr element = element_of_step(c, x, indices, axis); element.defined()) return element;
  if (element_count(indices.shape()) != 1 || !KnownValues::has_dims(indices) || !c.dim(1).is_constant())
    return gather(x, positions_in(c, indices, x.shape(axis)), axis);
  const Dim position = c.dim(1) + c.known.is_negative(c.dim(1)) * x.shape(axis);
  if (position.is_constant() && position.value() < 0) fail("its index ", c.dim(1), " is out of range for ", x);
  return reshape(part_along(c, x, axis, position, 1),
                 joined(joined(part_of_shape(x, 0, axis), indices.shape()), part_of_shape(x, axis + 1, x.rank())));
}

/// Checked, since one past the end of its axis would still lie within a flattened value.
Expr checked_positions(Call& c, const Expr& indices, const Dim& size) {
  return check_index(cast(positions_in(c, indices, size), int64), size, c.node.op + ": an index");
}

/// Where in the flattened `x` each of `indices` points, for GatherElements and ScatterElements.
Expr element_positions(Call& c, const Expr& x, const Expr& indices) {
  const int axis = c.axis(0, x.rank());
  if (indices.rank() != x.rank()) fail("its indices ", indices, " must have as many axes as ", x);
  Expr flat = c.graph.value_of(0);
  for (int i = 0; i < x.rank(); ++i) {
    Expr own = i == axis ? checked_positions(c, indices, x.shape(i))
                         : along(c.graph.iota(int64, indices.shape(i)), i, x.rank());
    if (i != axis && indices.shape(i) != x.shape(i)) own = check_index(own, x.shape(i), c.node.op + ": an index");
    flat = flat * c.graph.value_of(x.shape(i)) + own;
  }
  return flat;
}

struct Rows {
  /// The value, with the axes that the indices address as one.
  Expr table;
  Expr positions;
};

/// For GatherND and ScatterND, whose indices have a coordinate for each of some leading axes.
Rows addressed_rows(Call& c, std::int64_t shared_axes) {
  const Expr x = c[0];
  const Expr indices = c[1];
  const std::int64_t coordinates = indices.shape(-1).value();
  if (shared_axes < 0 || shared_axes >= indices.rank() || coordinates > x.rank() - shared_axes)
    fail("its indices ", indices, " do not suit ", x);
  const int addressed = static_cast<int>(shared_axes + coordinates);
  Expr flat = c.graph.zeros(int64, part_of_shape(indices, 0, indices.rank() - 1));
  for (int i = 0; i < addressed; ++i) {
    const Expr own =
        i < shared_axes
            ? along(c.graph.iota(int64, x.shape(i)), i, indices.rank() - 1)
            : checked_positions(c, squeeze(slice(indices, -1, i - shared_axes, i - shared_axes + 1), -1), x.shape(i));
    flat = flat * c.graph.value_of(x.shape(i)) + own;
  }
  return {reshape(x, joined({element_count(part_of_shape(x, 0, addressed))}, part_of_shape(x, addressed, x.rank()))),
          flat};
}

/// `positions` as a constant where it is known, which spares the model file the coordinates that it comes from.
Expr settled(Call& c, const Expr& positions) {
  const Tensor* fixed = c.known.constant(positions);
  return fixed == nullptr ? positions : c.graph.constant(*fixed);
}

/// `table` with `rows` at `positions`, which are known now. Of equal positions the last wins.
Expr replace_known_rows(Call& c, const Expr& table, const Tensor& positions, const Expr& rows) {
  const std::int64_t count = table.shape(0).value();
  Sizes sources(static_cast<std::size_t>(count));
  std::iota(sources.begin(), sources.end(), 0);
  std::int64_t next = count;
  for (const std::int64_t position : positions.values<std::int64_t>()) sources.at(position) = next++;
  std::vector<Expr> runs;
  for (std::int64_t begin = 0, end = 0; begin < count; begin = end) {
    if (runs.size() == max_joined_runs) return gather(concat({table, rows}, 0), c.graph.constant(Tensor::of(sources)));
    end = begin + 1;
    while (end < count && sources[end] == sources[end - 1] + 1 && sources[end] != count) ++end;
    const bool is_new = sources[begin] >= count;
    const std::int64_t first = sources[begin] - (is_new ? count : 0);
    runs.push_back(slice(is_new ? rows : table, 0, first, first + end - begin));
  }
  return runs.empty() ? table : concat(runs, 0);
}

Expr scatter_rows(Call& c, const Expr& table, const Expr& addressed, const Expr& updates) {
  const Dim count = element_count(addressed.shape());
  const Expr positions = settled(c, reshape(addressed, {count}));
  const Shape row = part_of_shape(table, 1, table.rank());
  const Expr rows = reshape(require_shape(updates, joined(addressed.shape(), row), c.node.op + ": its updates"),
                            joined({count}, row));
  if (c.choice("reduction", {"none", "add"}) == "add") return scatter_add(table, positions, rows);
  const Dim& size = table.shape(0);
  const Tensor* fixed = c.known.constant(positions);
  if (fixed != nullptr && size.is_constant() && size.value() <= max_table_rows)
    return replace_known_rows(c, table, *fixed, rows);
  const Expr zeros = c.graph.zeros(int64, {size});
  const Expr writes = check_index(scatter_add(zeros, positions, c.graph.value_of(1)), 2,
                                  c.node.op + ": the number of updates to one place");
  const Expr source = scatter_add(zeros, positions, c.graph.iota(int64, count) + c.graph.value_of(size));
  return gather(concat({table, rows}, 0), select(writes > 0, source, c.graph.iota(int64, size)));
}

Expr flattened(const Expr& x) { return reshape(x, {element_count(x.shape())}); }

Expr gather_elements(Call& c) { return gather(flattened(c[0]), settled(c, element_positions(c, c[0], c[1]))); }

Expr scatter_elements(Call& c) {
  return reshape(scatter_rows(c, flattened(c[0]), element_positions(c, c[0], c[1]), c[2]), c[0].shape());
}

Expr gather_nd(Call& c) {
  const Rows rows = addressed_rows(c, c.integer("batch_dims", 0));
  return gather(rows.table, settled(c, rows.positions));
}

Expr scatter_nd(Call& c) {
  const Rows rows = addressed_rows(c, 0);
  return reshape(scatter_rows(c, rows.table, rows.positions, c[2]), c[0].shape());
}

Expr one_hot_op(Call& c) {
  const Dim depth = c.known.dims(cast(c.scalar(1), int64))[0];
  const Expr is_hot = one_hot(positions_in(c, cast(c[0], int64), depth), depth, boolean);
  const Expr values = require_shape(stop_gradient(c[2]), {2}, "OneHot: its values");
  return move_axis(select(is_hot, values[1], values[0]), -1, c.axis(-1, is_hot.rank()));
}

Expr reverse_sequence(Call& c) {
  const int time_axis = c.flag("time_axis", false) ? 1 : 0;
  if (c.flag("batch_axis", true) == (time_axis == 1)) fail("its time_axis and batch_axis are the same");
  const Expr x = move_axis(c[0], time_axis, 0);
  const Dim& steps = x.shape(0);
  const Dim& batch = x.shape(1);
  const Expr lengths = check_index(require_shape(c[1], {batch}, "ReverseSequence: its lengths"), steps + 1, "a length");
  const Expr step = expand_dims(c.graph.iota(int64, steps), 1);
  const Expr source = select(step < lengths, lengths - 1 - step, step);
  const Expr rows = reshape(x, joined({steps * batch}, part_of_shape(x, 2, x.rank())));
  return move_axis(gather(rows, source * c.graph.value_of(batch) + c.graph.iota(int64, batch)), 0, time_axis);
}

}  // namespace

Expr positions_in(Call& call, const Expr& indices, const Dim& size) {
  if (!is_integer(indices.dtype())) fail("its indices must be integers, but are ", indices);
  const Tensor* fixed = call.known.constant(indices);
  const auto is_position = [](std::int64_t index) { return index >= 0; };
  if (fixed != nullptr ? std::ranges::all_of(fixed->to_vector<std::int64_t>(), is_position)
                       : call.known.never_negative(indices)) {
    return indices;
  }
  return call.known.folded(select(indices < 0, indices + call.graph.value_of(size), indices));
}

Operators index_operators() {
  return {{"Gather", gather_op},    {"GatherElements", gather_elements},   {"GatherND", gather_nd},
          {"OneHot", one_hot_op},   {"ReverseSequence", reverse_sequence}, {"ScatterElements", scatter_elements},
          {"ScatterND", scatter_nd}};
}

}  // namespace gyre::onnx_import
