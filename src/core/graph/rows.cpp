#include "core/graph/rows.hpp"

#include <algorithm>
#include <numeric>

#include "gyre/core/ops.hpp"

namespace gyre {

RowAxis RowAxes::operator()(const Expr& x) const {
  const auto found = axes_.find(x);
  return found == axes_.end() ? rows_shared : found->second;
}

void RowAxes::propagate(std::span<Node* const> nodes) {
  std::vector<RowAxis> operands;
  for (const Node* node : nodes) {
    operands.clear();
    for (const Expr& operand : node->operands) operands.push_back((*this)(operand));
    const bool shared_sizes =
        std::ranges::all_of(node->sizes, [&](const Expr& x) { return (*this)(x) == rows_shared; });
    if (shared_sizes && std::ranges::all_of(operands, [](RowAxis axis) { return axis == rows_shared; })) continue;
    const bool has_rule = shared_sizes && node->op->row_axis != nullptr && std::ranges::min(operands) >= rows_shared;
    const RowAxis axis = has_rule ? node->op->row_axis(*node, operands) : rows_mixed;
    for (const Expr& output : node->outputs()) set(output, axis);
  }
}

Expr move_axis(const Expr& x, int from, int to) {
  std::vector<int> order(static_cast<std::size_t>(x.rank()));
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Expr along_axis(const Expr& vector, int rank, int axis) {
  Shape shape(static_cast<std::size_t>(rank), 1);
  shape[static_cast<std::size_t>(axis)] = vector.shape(0);
  return reshape(vector, shape);
}

Expr keep_active_rows(const Expr& active, const Expr& x, int axis) {
  return select(along_axis(active, x.rank(), axis), x, 0);
}

}  // namespace gyre
