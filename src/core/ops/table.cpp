#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/ops/elementwise.hpp"
#include "core/ops/support.hpp"

namespace gyre {

std::span<const Op* const> all_ops() {
  static const std::vector<const Op*> table = [] {
    std::vector<const Op*> all{&op::loop, &op::custom_gradient};
    for (const Op* op : floating_functions) all.push_back(op);
    for (const auto listed : {leaf_ops, unary_ops, binary_ops, reducing_ops, product_ops, view_ops, layout_ops,
                              index_ops, random_ops, array_ops}) {
      for (const Op* op : listed()) all.push_back(op);
    }
    return all;
  }();
  return table;
}

const Op* find_op(std::string_view name) {
  const auto found = std::ranges::find(all_ops(), name, &Op::name);
  return found == all_ops().end() ? nullptr : *found;
}

bool can_fail(const Node& node) {
  if (node.op != &op::slice && node.op != &op::pad) return node.op->traits.may_fail;
  // With constant sizes, the shape rule has checked the range.
  const Dim& size = node.operands[0].shape(static_cast<int>(node.attributes.ints[0]));
  if (node.sizes.empty() && size.is_constant()) return false;
  const Dim& begin = node.attributes.dims[0];
  const Dim& part = node.op == &op::slice ? node.attributes.dims[1] : size;
  const Dim& whole = node.op == &op::slice ? size : node.attributes.dims[1];
  // An input's size is never negative, and so neither is a sum of them.
  const auto is_a_size = [](const Dim& dim) {
    const auto is_plain = [](const DimTerms::Term& term) {
      return term.factor > 0 && std::ranges::all_of(term.atoms, [](const Expr& x) { return made_by(x, op::symbol); });
    };
    return DimTerms::constant_of(dim) >= 0 && std::ranges::all_of(DimTerms::of(dim), is_plain);
  };
  return !is_a_size(begin) || !is_a_size(part) || !is_a_size(whole - begin - part);
}

}  // namespace gyre
