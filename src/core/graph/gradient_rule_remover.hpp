#pragma once

#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"

namespace gyre {

/// Copies a graph without the rules of custom gradients, once all gradients have been taken.
class GradientRuleRemover : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::vector<Expr> needs(const Node& node) override {
    if (node.op != &op::custom_gradient) return node.operands;
    const auto first = node.operands.begin() + std::ssize(node.attributes.gradient->input_gradients);
    return {first, first + std::ssize(node.types)};
  }

  std::vector<Expr> visit(const Node& node) override {
    return node.op == &op::custom_gradient ? (*this)(needs(node)) : copy(node);
  }
};

}  // namespace gyre
