#include <array>

#include "core/ops/support.hpp"

namespace gyre {
namespace {

Shape gathered_shape(const Expr& table, const Expr& indices, std::size_t axis) {
  Shape shape = table.shape();
  const auto position = shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  shape.insert(position, indices.shape().begin(), indices.shape().end());
  return shape;
}

Type gather_type(const Node& node) {
  expect_attributes(node, 1, 0);
  expect(node, is_integer(node.operands[1].dtype()), "the indices must be integers");
  return {node.operands[0].dtype(), gathered_shape(node.operands[0], node.operands[1], axis_attribute(node))};
}

Type scatter_type(const Node& node) {
  expect(node, node.operands[0].dtype() != boolean && type_of(node.operands[2]) == gather_type(node),
         "the values must be numbers, of the type and shape that gather would give");
  return type_of(node.operands[0]);
}

/// Elements that lie together both in the table and in the gathered values.
struct IndexRun {
  std::int64_t in_table;
  std::int64_t in_values;
  std::int64_t count;
};

/// Calls `move` for each run of elements. Consecutive indices, as in a convolution's windows, make one run. Threads
/// share out the indices to read, but the table's rows to write, so that repeated indices add up in order.
template <class Move>
void for_each_run(const Evaluation& e, const Tensor& table, const Move& move) {
  const auto axis = static_cast<std::size_t>(e.integer(0));
  const Sizes& shape = table.shape();
  const Tensor& indices = e.operand(1);
  const std::int64_t count = indices.size();
  const bool gathers = e.node.op == &op::gather;
  const std::int64_t outer = product_of(shape, 0, axis);
  const std::int64_t inner = product_of(shape, axis + 1, shape.size());
  for (std::int64_t i = 0; i < count; ++i) {
    check_in_range(gathers ? "gather: an index" : "scatter_add: an index", integer_at(indices, i), shape[axis]);
  }
  const auto [begin, end] = e.share_of(gathers ? count : shape[axis]);
  // A stream's step may not allocate, so the runs are found some at a time.
  std::array<IndexRun, 512> runs;  // NOLINT(cppcoreguidelines-pro-type-member-init): clearing costs more than a look-up
  for (std::int64_t i = 0; i < count && inner > 0;) {
    std::size_t found = 0;
    for (; i < count && found < runs.size(); ++i) {
      const std::int64_t row = integer_at(indices, i);
      const std::int64_t position = gathers ? i : row;
      if (position < begin || position >= end) continue;
      IndexRun* last = found > 0 ? &runs[found - 1] : nullptr;
      if (last != nullptr && last->in_table + last->count == row * inner &&
          last->in_values + last->count == i * inner) {
        last->count += inner;
      } else {
        runs[found++] = {row * inner, i * inner, inner};
      }
    }
    for (std::int64_t block = 0; block < outer; ++block) {
      const std::int64_t in_table = block * shape[axis] * inner;
      const std::int64_t in_values = block * count * inner;
      for (const IndexRun& run : std::span(runs).first(found))
        move(IndexRun{in_table + run.in_table, in_values + run.in_values, run.count});
    }
  }
}

void evaluate_gather(const Evaluation& e) {
  with_type(e.result.dtype(), [&]<class T>(T) {
    T* const values = elements<T>(e.result);
    const T* const table = elements<T>(e.operand(0));
    for_each_run(e, e.operand(0), [&](const IndexRun& run) {
      if (run.count > 4) return copy_bytes(values + run.in_values, table + run.in_table, run.count * sizeof(T));
      for (std::int64_t i = 0; i < 4 && i < run.count; ++i) values[run.in_values + i] = table[run.in_table + i];
    });
  });
}

void evaluate_scatter(const Evaluation& e) {
  with_type(e.result.dtype(), [&]<class T>(T) {
    T* const table = elements<T>(e.result);
    const T* const values = elements<T>(e.operand(2));
    for_each_run(e, e.result, [&](const IndexRun& run) {
      T* const to = table + run.in_table;
      const T* const from = values + run.in_values;
#pragma omp simd
      for (std::int64_t i = 0; i < run.count; ++i) to[i] = static_cast<T>(to[i] + from[i]);
    });
  });
}

void differentiate_gather(Backward& b) {
  b.add(0, apply(op::scatter_add, {zeros_like(b.operand(0)), b.operand(1), b.gradient()}, b.node().attributes));
}

void differentiate_scatter(Backward& b) {
  b.add(0, b.gradient());
  b.add(2, apply(op::gather, {b.gradient(), b.operand(1)}, b.node().attributes));
}

RowAxis gather_row_axis(const Node& node, std::span<const RowAxis> operands) {
  const auto axis = static_cast<RowAxis>(node.attributes.ints[0]);
  if (operands[0] == rows_shared) return axis + operands[1];
  if (operands[1] != rows_shared || operands[0] == axis) return rows_mixed;
  return operands[0] < axis ? operands[0] : operands[0] + node.operands[1].rank() - 1;
}

}  // namespace

const Op op::gather{
    "gather",       2, gather_type, evaluate_gather, differentiate_gather, {.may_fail = true, .divisible = true},
    gather_row_axis};
const Op op::scatter_add{"scatter_add",         3,
                         scatter_type,          evaluate_scatter,
                         differentiate_scatter, {.may_fail = true, .updates_operand = true, .divisible = true}};

std::vector<const Op*> index_ops() { return {&op::gather, &op::scatter_add}; }

Expr gather(const Expr& table, const Expr& indices, int axis) {
  return apply(op::gather, {table, indices}, {.ints = {resolve_axis(axis, table.rank(), "gather")}});
}

Expr scatter_add(const Expr& table, const Expr& indices, const Expr& values, int axis) {
  axis = resolve_axis(axis, table.rank(), "scatter_add");
  const Shape shape = gathered_shape(table, indices, static_cast<std::size_t>(axis));
  return apply(op::scatter_add, {table, indices, broadcast_to(values, shape)}, {.ints = {axis}});
}

}  // namespace gyre
