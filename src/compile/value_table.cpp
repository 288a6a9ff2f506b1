#include "compile/value_table.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/graph_state.hpp"

namespace gyre {
namespace {

std::size_t hash_of(const Op& op, std::span<const Expr> operands, const Attributes& attributes) {
  constexpr std::size_t hashed_bytes = 64;
  std::size_t hash = std::hash<const Op*>()(&op);
  const auto mix = [&](std::size_t value) { hash = (hash ^ value) * 0x100000001b3 + (hash >> 29); };
  for (const Expr& operand : operands) mix(std::hash<Expr>()(operand));
  for (const std::int64_t value : attributes.ints) mix(static_cast<std::size_t>(value));
  for (const Dim& dim : attributes.dims) mix(static_cast<std::size_t>(DimTerms::constant_of(dim)));
  const std::span<const std::byte> bytes = attributes.tensor.bytes();
  for (const std::byte byte : bytes.first(std::min(bytes.size(), hashed_bytes))) mix(static_cast<std::size_t>(byte));
  if (attributes.variable.defined()) mix(std::hash<const void*>()(&VariableState::of(attributes.variable)));
  return hash;
}

bool encloses(const Scope* outer, const Scope* inner) {
  while (inner->depth > outer->depth) inner = inner->parent;
  return inner == outer;
}

}  // namespace

bool same_settings(const Attributes& a, const Attributes& b) {
  return a.ints == b.ints && a.dtype == b.dtype && a.text == b.text && a.variable.is(b.variable) &&
         a.tensor.dtype() == b.tensor.dtype() && a.tensor.shape() == b.tensor.shape() &&
         (a.tensor.bytes().data() == b.tensor.bytes().data() || std::ranges::equal(a.tensor.bytes(), b.tensor.bytes()));
}

Expr ValueTable::find(const Op& op, std::span<const Expr> operands, const Attributes& attributes,
                      const Scope* scope) const {
  const auto [first, last] = nodes_.equal_range(hash_of(op, operands, attributes));
  for (auto entry = first; entry != last; ++entry) {
    const Node& node = *entry->second;
    if (node.op == &op && std::ranges::equal(node.operands, operands, std::equal_to<Expr>()) &&
        node.attributes.dims == attributes.dims && same_settings(node.attributes, attributes) &&
        encloses(node.scope, scope)) {
      return node.output();
    }
  }
  return {};
}

void ValueTable::add(const Node& node) { nodes_.emplace(hash_of(*node.op, node.operands, node.attributes), &node); }

}  // namespace gyre
