#include "compile/flat/flat_rows.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/loops/loop.hpp"

namespace gyre {
namespace {

bool mentions(const Dim& size, const Expr& batch) {
  std::vector<Expr> atoms;
  collect_atoms(size, atoms);
  return std::ranges::any_of(atoms, [&](const Expr& atom) { return atom.is(batch); });
}

bool loop_keeps_rows_apart(const Loop& loop, const Expr& batch) {
  const auto is_usable = [&](const Expr& x) { return !x.is(batch) && batch_axis_of(x, batch) >= rows_shared; };
  const auto keeps = [&](const Loop::Carry& carry) { return is_usable(carry.initial) && is_usable(carry.next); };
  const auto steps_elsewhere = [&](const Loop::Sequence& sequence) {
    return is_usable(sequence.source) && batch_axis_of(sequence.source, batch) != 0;
  };
  return !mentions(loop.steps.value_or(0), batch) && std::ranges::all_of(loop.carries, keeps) &&
         std::ranges::all_of(loop.sequences, steps_elsewhere) &&
         std::ranges::all_of(loop.outputs, is_usable, &Loop::Output::value) &&
         keeps_rows_apart(std::vector<const Node*>(loop.nodes.begin(), loop.nodes.end()), batch);
}

bool node_keeps_rows_apart(const Node& node, const Expr& batch) {
  const Op* op = node.op;
  if (op == &op::loop) return loop_keeps_rows_apart(loop_of(node), batch);
  const RowAxis own = batch_axis_of(node.output(), batch);
  if (own < rows_shared) return false;
  if (op == &op::symbol || op == &op::input || op == &op::parameter) return true;
  std::vector<RowAxis> axes;
  for (const Expr& x : node.operands) {
    if (x.is(batch) || axes.emplace_back(batch_axis_of(x, batch)) < rows_shared) return false;
  }
  const bool takes_a_shape = op == &op::reshape || op == &op::broadcast || op == &op::check_shape;
  const auto has_batch = [&](const Dim& size) { return mentions(size, batch); };
  if (!takes_a_shape && std::ranges::any_of(node.attributes.dims, has_batch)) return false;
  if (std::ranges::all_of(axes, [](RowAxis axis) { return axis == rows_shared; }))
    return own == rows_shared || op == &op::broadcast;
  if (own == rows_shared) return false;
  if (op == &op::scatter_add) return axes[1] == rows_shared && own != node.attributes.ints[0];
  return op->row_axis != nullptr && op->row_axis(node, axes) == own;
}

}  // namespace

RowAxis batch_axis_of(const Expr& x, const Expr& batch) {
  RowAxis found = rows_shared;
  for (int axis = 0; batch.defined() && axis < x.rank(); ++axis) {
    if (!mentions(x.shape(axis), batch)) continue;
    if (found != rows_shared || x.shape(axis) != Dim::of(batch)) return rows_mixed;
    found = axis;
  }
  return found;
}

bool keeps_rows_apart(std::span<const Node* const> nodes, const Expr& batch) {
  return std::ranges::all_of(nodes, [&](const Node* node) { return node_keeps_rows_apart(*node, batch); });
}

}  // namespace gyre
