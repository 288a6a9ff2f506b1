#pragma once

#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/loops/loop.hpp"

namespace gyre {

/// Copies nodes into the current scope of a graph, with some values replaced. Passes override `visit`.
///
/// To inline a traced body: bind its parameters, and `run` its results with its scope. To copy into another graph: run
/// with the root scope. Variables keep their state there unless they are bound to something else.
class Rewriter {
 public:
  explicit Rewriter(Graph& target) : target_(target) {}
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  void bind(const Expr& from, const Expr& to);
  bool is_bound(const Expr& x) const { return map_.contains(x); }

  /// Visits the unbound nodes of `scope` that `results` need, and gives the results' replacements.
  std::vector<Expr> run(std::span<const Expr> results, const Scope* scope);

  /// The replacement of a value; itself if it has none.
  Expr operator()(const Expr& x) const;
  std::vector<Expr> operator()(std::span<const Expr> xs) const;
  Dim operator()(const Dim& dim) const;
  Type operator()(const Type& type) const;

  Graph& target() const { return target_; }

  /// Within an open scope: a loop like `loop`, with new parameters that are bound to the old ones. Its results are
  /// still the old body's; `finish_body` copies them.
  Loop start_body(const Loop& loop, const OpenScope& scope);
  void finish_body(const Loop& loop, Loop& copy);

  /// Before `start_body`: visits here, outside the loop, the work that is the same at every step and is safe to do even
  /// if there are no steps.
  void hoist_invariant_work(const Loop& loop);

 protected:
  /// Gives a replacement for each output, undefined for one that nothing uses. By default, `copy`.
  virtual std::vector<Expr> visit(const Node& node) { return copy(node); }
  /// The node on its operands' replacements, with the nodes of its body visited in turn.
  std::vector<Expr> copy(const Node& node);
  /// The attributes with their sizes replaced.
  Attributes attributes_of(const Node& node) const;

  /// The operands that `visit` will look up; the others are not visited for this node's sake.
  virtual std::vector<Expr> needs(const Node& node) { return node.operands; }

 private:
  void replace(const Node& node);
  void forget(const Scope* scope);
  std::vector<Expr> copy_custom_gradient(const Node& node);

  Graph& target_;
  /// On the heap, the tables' entries would lie between the new nodes, and leave holes there. Each later pass would
  /// then scatter its graph further, and a deep model's time would go to cache misses.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const Scope*, std::pmr::vector<Expr>> bound_in_{&memory_};
  std::pmr::unordered_map<Expr, Expr> map_{&memory_};
};

/// What `Rewriter::hoist_invariant_work` would move, in order.
std::vector<const Node*> invariant_work(const Loop& loop);

/// The results of a loop that equals `node`'s, but has its lengths written out as selects in the body.
std::vector<Expr> without_lengths(const Node& node);

}  // namespace gyre
