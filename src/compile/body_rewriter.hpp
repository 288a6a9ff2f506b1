#pragma once

#include <unordered_map>

#include "compile/rows/body_facts.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"

namespace gyre {

/// A pass over the bodies of loops that have no stop condition. All else is copied.
class BodyRewriter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 protected:
  /// The node's replacement, or undefined to copy it.
  virtual Expr rewrite(const Node& node, const BodyFacts& facts) = 0;

 private:
  std::vector<Expr> visit(const Node& node) final {
    if (node.op == &op::loop && !loop_of(node).stops()) {
      facts_.try_emplace(loop_of(node).scope, loop_of(node));
      std::vector<Expr> copied = copy(node);
      facts_.erase(loop_of(node).scope);
      return copied;
    }
    const auto facts = facts_.find(node.scope);
    const bool applies = facts != facts_.end() && node.op != &op::loop && is_floating(node.types[0].dtype);
    const Expr replacement = applies ? rewrite(node, facts->second) : Expr();
    return replacement.defined() ? std::vector<Expr>{replacement} : copy(node);
  }

  std::unordered_map<const Scope*, BodyFacts> facts_;
};

}  // namespace gyre
