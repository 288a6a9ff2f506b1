#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>

#include "core/loops/loop.hpp"

namespace gyre {

/// Finds the values whose digits matter even near zero, such as what a logarithm is taken of, or a divisor.
/// ONNX Runtime's Sigmoid is good only to 1e-7 in absolute terms: enough for a gate, but not for those.
class SmallValues {
 public:
  /// Looks through the nodes of `scope` that `results` need, and through their loops.
  void search(std::span<const Expr> results, const Scope* scope);
  /// Says that the digits of `x` matter, and so those of all that it is a product or a sum of.
  void mark(const Expr& x);
  bool matter(const Expr& x) const { return marked_.contains(x); }

 private:
  void link_loop(const Node& node);

  std::unordered_set<const Node*> searched_;
  std::unordered_set<Expr> marked_;
  /// For a loop's parameter or result: the values that it takes.
  std::unordered_map<Expr, std::vector<Expr>> sources_;
};

}  // namespace gyre
