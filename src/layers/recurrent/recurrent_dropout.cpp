#include "layers/recurrent/recurrent_dropout.hpp"

#include <algorithm>

#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

class ProductMasker : public Rewriter {
 public:
  ProductMasker(const Expr& state, const Expr& mask)
      : Rewriter(state.graph()), scope_(current_scope(state.graph())), mask_(mask) {
    masked_[state] = state * mask;
  }

  bool found_product() const { return found_product_; }

 private:
  std::vector<Expr> visit(const Node& node) override {
    const bool sees_state = std::ranges::any_of(node.operands, [&](const Expr& x) { return masked_.contains(x); });
    if (sees_state && node.op == &op::loop) return inner_loop(node);
    if (sees_state && (node.op == &op::matmul || node.op == &op::batch_matmul)) {
      found_product_ = true;
      return {on_masked_operands(node)};
    }
    if (sees_state && node.op->evaluate != nullptr) masked_[node.output()] = on_masked_operands(node);

    const auto is_replaced = [&](const Expr& x) { return !(*this)(x).is(x); };
    const bool changes = node.scope != scope_ || std::ranges::any_of(node.operands, is_replaced) ||
                         std::ranges::any_of(node.sizes, is_replaced);
    return changes ? copy(node) : node.outputs();
  }

  /// A carry that starts from the state stands for it, in the body and after the loop, as in a solver's steps.
  std::vector<Expr> inner_loop(const Node& node) {
    const Loop& loop = loop_of(node);
    const auto is_state = [&](const Loop::Carry& carry) {
      return masked_.contains(carry.initial) && type_of(carry.initial) == type_of(mask_);
    };
    OpenScope scope(target(), loop.name);
    Loop fresh = start_body(loop, scope);
    for (const Loop::Carry& carry : loop.carries) {
      if (is_state(carry)) masked_[carry.parameter] = (*this)(carry.parameter) * mask_;
    }
    finish_body(loop, fresh);
    scope.close();
    const std::vector<Expr> results = make_loop(target(), std::move(fresh)).outputs();
    for (std::size_t i = 0; i < loop.carries.size(); ++i) {
      if (is_state(loop.carries[i])) masked_[node.output(static_cast<int>(i))] = results[i] * mask_;
    }
    return results;
  }

  Expr on_masked_operands(const Node& node) {
    std::vector<Expr> operands;
    for (const Expr& x : node.operands) operands.push_back(masked_.contains(x) ? masked_.at(x) : (*this)(x));
    return make_node(target(), *node.op, std::move(operands), attributes_of(node)).output();
  }

  const Scope* scope_;
  Expr mask_;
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
        "recurrent_dropout would have no effect, as it finds no product that this cell's output feeds in the next "
        "step; "
        "it follows the output into an inner loop only as a carry of the same shape or as a captured value; use "
        "zoneout");
  }
  return masked;
}

}  // namespace gyre
