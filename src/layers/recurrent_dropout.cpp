#include "layers/recurrent_dropout.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "core/op.hpp"
#include "core/rewrite.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

class ProductMasker : public Rewriter {
 public:
  ProductMasker(const Expr& state, const Expr& mask) : Rewriter(state.graph()), scope_(current_scope(state.graph())) {
    masked_[state] = state * mask;
  }

  bool found_product() const { return found_product_; }

 private:
  std::vector<Expr> visit(const Node& node) override {
    const bool sees_state = std::ranges::any_of(node.operands, [&](const Expr& x) { return masked_.contains(x); });
    if (sees_state && node.op == &op::matmul) {
      found_product_ = true;
      return {on_masked_operands(node)};
    }
    if (sees_state && node.op->evaluate != nullptr) masked_[node.output()] = on_masked_operands(node);

    const auto is_replaced = [&](const Expr& x) { return !(*this)(x).is(x); };
    const bool changes = node.scope != scope_ || (sees_state && node.op == &op::loop) ||
                         std::ranges::any_of(node.operands, is_replaced) ||
                         std::ranges::any_of(node.sizes, is_replaced);
    return changes ? copy(node) : node.outputs();
  }

  Expr on_masked_operands(const Node& node) {
    std::vector<Expr> operands;
    for (const Expr& x : node.operands) operands.push_back(masked_.contains(x) ? masked_.at(x) : (*this)(x));
    return make_node(target(), *node.op, std::move(operands), attributes_of(node)).output();
  }

  const Scope* scope_;
  /// For each value that the state reaches without passing a product: what it would be with the state masked.
  std::unordered_map<Expr, Expr> masked_;
  bool found_product_ = false;
};

}  // namespace

std::vector<Expr> with_masked_products(const std::vector<Expr>& results, const Expr& state, const Expr& mask) {
  ProductMasker masker(state, mask);
  std::vector<Expr> masked = masker.run(results, current_scope(state.graph()));
  if (!masker.found_product()) {
    fail(
        "recurrent_dropout would have no effect, as this cell's output feeds no product of the next step; use zoneout");
  }
  return masked;
}

}  // namespace gyre
