#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/loops/loop.hpp"

namespace gyre {

/// When a loop's work can be done: for many steps at once before or after them, or only step by step.
enum class Phase : std::uint8_t { invariant, before, inside, after };

/// Use-def analysis of a loop's body: who uses each value, and whether it depends on a carry or feeds one.
class BodyFacts {
 public:
  explicit BodyFacts(const Loop& loop);

  /// The nodes that take `x` as an operand, once for each time they do.
  const std::vector<const Node*>& users(const Expr& x) const;
  bool is_result(const Expr& x) const { return results_.contains(x); }
  bool is_local(const Expr& x) const { return x.node()->scope == loop_.scope; }
  /// Whether `x` is computed in the body for one use alone.
  bool is_used_once(const Expr& x) const { return is_local(x) && users(x).size() + results_.count(x) == 1; }

  /// The operands of the sum that ends in `x`, through the additions that serve only it.
  std::vector<Expr> addends(const Expr& x) const;
  /// Whether `node` is an addition that is no part of a larger sum.
  bool ends_a_sum(const Node& node) const;
  /// If the carry is an accumulator, which nothing reads but the sum that gives its next value: the other addends.
  const std::optional<std::vector<Expr>>& accumulated_terms(std::size_t carry) const { return terms_[carry]; }

  /// Whether `x` is a product with a matrix from outside the loop.
  bool is_product(const Expr& x) const;
  Phase phase(const Expr& x) const;

 private:
  const Loop& loop_;
  std::unordered_map<Expr, std::vector<const Node*>> users_;
  std::unordered_multiset<Expr> results_;
  std::vector<std::optional<std::vector<Expr>>> terms_;
  std::unordered_set<const Node*> needs_carry_;
  std::unordered_set<const Node*> feeds_carry_;
};

}  // namespace gyre
