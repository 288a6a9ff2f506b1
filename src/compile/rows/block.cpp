// Lowers a cluster of fused nodes to a block: a row program with no steps and no state. It reads and writes tensors in
// place, except for booleans, which it loads and stores as floats.
#include "compile/rows/block.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

/// The one shape of a block that treats all its elements alike, so that each may count as a row.
std::optional<Shape> uniform_shape(std::span<const BlockMember> members, std::span<const Expr> results) {
  const Node& first = *members[0].node;
  const Shape& shape = (first.op == &op::sum ? first.operands[0] : first.output()).shape();
  std::unordered_set<const Node*> inside;
  for (const BlockMember& member : members) {
    const Node& node = *member.node;
    const bool sums_all = node.op == &op::sum && element_count(node.types[0].shape) == 1;
    const bool maps = (node.op->traits.elementwise || node.op == &op::broadcast) && node.types[0].shape == shape;
    const auto fits = [&](const Expr& x) {
      if (inside.contains(x.node())) return !made_by(x, op::sum);
      return x.shape() == shape ? x.dtype() != boolean : maps && element_count(x.shape()) == 1;
    };
    if ((!sums_all && !maps) || !std::ranges::all_of(node.operands, fits)) return std::nullopt;
    inside.insert(&node);
  }
  // Booleans are converted a row at a time.
  if (std::ranges::any_of(results, [](const Expr& x) { return x.dtype() == boolean; })) return std::nullopt;
  return element_count(shape) == 1 ? std::nullopt : std::optional(shape);
}

class BlockLowering : public RowLowering {
 public:
  RowPlan lower_all(std::vector<BlockMember> members, const Dim& rows, std::span<const Expr> results) {
    plan_.rows = rows;
    if (const std::optional<Shape> shape = uniform_shape(members, results)) {
      plan_.rows = element_count(*shape);
      for (BlockMember& member : members) member.rows = {0, static_cast<int>(shape->size())};
    }
    plan_.name = "block";
    plan_.results.assign(results.begin(), results.end());
    for (const auto& [node, range] : members) {
      if (plan_.layer.empty() || node->op == &op::matmul) plan_.layer = node->layer;
      const Expr x = node->output();
      if (sums_rows(*node, range)) {
        const int accumulator = new_buffer(x.shape(), Storage::accumulator).buffer;
        plan_.accumulators.push_back({x, {}, accumulator});
        lower_sum(*node, range, accumulator);
        continue;
      }
      lower(*node, range);
      if (std::ranges::none_of(results, [&](const Expr& result) { return result.is(x); })) continue;
      const Strided view = views_[x];
      if (x.dtype() == boolean) {
        transfer(RowOp::store, RowPhase::before, view, x, x, range, false);
      } else {
        copy(new_buffer(view.shape(), Storage::tensor_rows, x), view);
      }
    }
    std::ranges::stable_sort(plan_.instructions, {}, &RowInstruction::phase);
    return std::move(plan_);
  }

 private:
  Strided import_value(const Expr& x, RowRange range) override {
    const Shape part = row_shape(x.shape(), range);
    if (range.shared) return import_shared(x, part);
    if (x.dtype() != boolean) return new_buffer(part, Storage::tensor_rows, x);
    Strided view = new_buffer(part);
    transfer(RowOp::load, RowPhase::before, view, x, x, range, false);
    return view;
  }
};

}  // namespace

RowPlan lower_block(std::span<const BlockMember> members, const Dim& rows, std::span<const Expr> results) {
  return BlockLowering().lower_all({members.begin(), members.end()}, rows, results);
}

}  // namespace gyre
