#include "train/loop/related_rows.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/graph/dim_terms.hpp"
#include "core/loops/loop.hpp"
#include "core/ops/batch_sum.hpp"

namespace gyre {
namespace {

class RowRelations {
 public:
  explicit RowRelations(Graph& graph) : batch_(graph.size("batch")) {}

  const Node* first_in(std::span<Node* const> nodes) {
    for (const Node* node : nodes) {
      if (const Node* found = node->op == &op::loop ? first_in_body(*node) : nullptr) return found;
      if (relates_rows(*node)) return node;
    }
    return nullptr;
  }

 private:
  bool grows_with_batch(const Dim& size) const {
    return std::ranges::any_of(DimTerms::of(size), [&](const DimTerms::Term& term) {
      return std::ranges::any_of(term.atoms, [&](const Expr& atom) { return Dim::of(atom) == batch_; });
    });
  }

  std::ptrdiff_t batch_axes(const Expr& x) const {
    return std::ranges::count_if(x.shape(), [&](const Dim& size) { return grows_with_batch(size); });
  }

  bool moves_rows(const Node& node) const {
    const auto is_one_of = [&](const auto&... ops) { return ((node.op == &ops) || ...); };
    return is_one_of(op::flip, op::slice, op::pad, op::gather) && !node.attributes.ints.empty() &&
           node.operands[0].shape(static_cast<int>(node.attributes.ints[0])) == batch_;
  }

  bool relates_rows(const Node& node) {
    if (is_batch_sum(node)) return false;
    const bool reads_pooled = std::ranges::any_of(node.operands, [&](const Expr& x) { return pooled_.contains(x); });
    const bool reads_rows = std::ranges::any_of(node.operands, [&](const Expr& x) { return batch_axes(x) > 0; });
    for (const Expr& result : node.outputs()) {
      const std::ptrdiff_t axes = batch_axes(result);
      if (axes > (reads_pooled ? 0 : 1)) return true;
      // Integers are sizes and checks, such as the longest of the lengths.
      if (axes == 0 && (reads_rows || reads_pooled) && is_floating(result.dtype())) pooled_.insert(result);
    }
    return moves_rows(node);
  }

  const Node* first_in_body(const Node& node) {
    const Loop& loop = loop_of(node);
    if (loop.steps && grows_with_batch(*loop.steps) && !loop.carries.empty()) return &node;
    for (bool again = true; again;) {
      if (const Node* found = first_in(loop.nodes)) return found;
      again = false;
      for (const Loop::Carry& carry : loop.carries)
        again = (pooled_.contains(carry.next) && pooled_.insert(carry.parameter).second) || again;
    }
    return nullptr;
  }

  Dim batch_;
  /// The values that are made of several rows.
  std::unordered_set<Expr> pooled_;
};

}  // namespace

const Node* node_that_relates_rows(const Expr& loss) {
  return RowRelations(loss.graph()).first_in(nodes_needed(std::vector{loss}, root_scope(loss.graph())));
}

}  // namespace gyre
