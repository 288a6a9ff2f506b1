// Merges the matrix products of a loop's body, since one wide GEMM is faster than several narrow ones. So a cell whose
// gates are separate `dense` calls costs the same as one with a single matrix:
//
//   forwards:   h U, h V     ->  two slices of h concat(U, V)
//   backwards:  a U + b V    ->  concat(a, b) concat(U, V)
//
// The joined matrix is usually not built: `ProductWeights` describes it as pieces of the original tensors.
#include <algorithm>

#include "compile/body_rewriter.hpp"
#include "compile/passes.hpp"
#include "core/ops/int8.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

bool can_merge(const Expr& x, const BodyFacts& facts) {
  return facts.is_product(x) && std::ranges::all_of(x.node()->operands[1].shape(), &Dim::is_constant);
}

bool are_alike(const Expr& a, const Expr& b, const BodyFacts& facts) {
  return facts.phase(a) == facts.phase(b) && a.node()->attributes.ints == b.node()->attributes.ints &&
         is_int8(*a.node()) == is_int8(*b.node());
}

Expr join_matrices(const std::vector<Expr>& matrices, const Node& product, bool along_outputs) {
  const bool transposed = product.attributes.ints[0] != 0;
  const ReopenedScope outside(matrices[0].graph(), current_scope(matrices[0].graph())->parent);
  return concat(matrices, transposed == along_outputs ? 0 : 1);
}

/// a U + b V = concat(a, b) concat(U, V)
class SumMerger : public BodyRewriter {
 public:
  using BodyRewriter::BodyRewriter;

 private:
  Expr rewrite(const Node& node, const BodyFacts& facts) override {
    if (!facts.ends_a_sum(node)) return {};
    // In int8, joined inputs would share one scale.
    const auto merges = [&](const Expr& x) {
      return can_merge(x, facts) && facts.is_used_once(x) && !is_int8(*x.node());
    };
    const std::vector<Expr> addends = facts.addends(node.output());
    std::vector<std::vector<Expr>> groups;
    for (const Expr& x : addends) {
      const auto group = std::ranges::find_if(groups, [&](const std::vector<Expr>& g) {
        return merges(x) && merges(g[0]) && are_alike(x, g[0], facts) && x.shape() == g[0].shape();
      });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(x);
    }
    if (groups.size() == addends.size()) return {};
    Expr accumulated;
    for (const std::vector<Expr>& group : groups) {
      const Expr term = group.size() == 1 ? (*this)(group[0]) : joined(group);
      accumulated = accumulated.defined() ? apply(op::add, {accumulated, term}) : term;
    }
    return accumulated;
  }

  Expr joined(const std::vector<Expr>& products) {
    std::vector<Expr> inputs;
    std::vector<Expr> matrices;
    for (const Expr& product : products) {
      inputs.push_back((*this)(product.node()->operands[0]));
      matrices.push_back((*this)(product.node()->operands[1]));
    }
    const Node& first = *products[0].node();
    return apply(op::matmul, {concat(inputs, -1), join_matrices(matrices, first, false)}, first.attributes);
  }
};

/// h U and h V are slices of h concat(U, V). What is added to each beforehand is joined too.
class SiblingMerger : public BodyRewriter {
 public:
  using BodyRewriter::BodyRewriter;

 private:
  Expr rewrite(const Node& node, const BodyFacts& facts) override {
    if (!can_merge(node.output(), facts)) return {};
    std::vector<Expr> siblings;
    for (const Node* user : facts.users(node.operands[0])) {
      if (can_merge(user->output(), facts) && are_alike(user->output(), node.output(), facts))
        siblings.push_back(user->output());
    }
    if (siblings.size() < 2 || !facts.is_local(node.operands[0]) || !siblings[0].is(node.output())) return {};

    std::vector<Expr> matrices;
    matrices.reserve(siblings.size());
    for (const Expr& sibling : siblings) matrices.push_back((*this)(sibling.node()->operands[1]));
    const Expr product =
        apply(op::matmul, {(*this)(node.operands[0]), join_matrices(matrices, node, true)}, node.attributes);
    const Expr addend = joined_addends(siblings, facts);
    const Expr sum = addend.defined() ? apply(op::add, {addend, product}) : Expr();
    Dim begin = 0;
    for (const Expr& sibling : siblings) {
      const Dim end = begin + sibling.shape(-1);
      bind(sibling, slice(product, -1, begin, end));
      if (sum.defined()) bind(facts.users(sibling)[0]->output(), slice(sum, -1, begin, end));
      begin = end;
    }
    return (*this)(node.output());
  }

  /// Undefined unless each sibling serves only to be added to something that is known earlier.
  Expr joined_addends(const std::vector<Expr>& siblings, const BodyFacts& facts) {
    std::vector<Expr> addends;
    for (const Expr& sibling : siblings) {
      if (!facts.is_used_once(sibling) || facts.is_result(sibling)) return {};
      const Node& user = *facts.users(sibling)[0];
      if (user.op != &op::add || user.output().shape() != sibling.shape()) return {};
      addends.push_back(user.operands[user.operands[0].is(sibling) ? 1 : 0]);
      if (facts.phase(addends.back()) >= std::min(facts.phase(sibling), Phase::inside)) return {};
    }
    addends = run(addends, siblings[0].node()->scope);
    const bool are_rows = std::ranges::all_of(addends, [](const Expr& x) { return x.rank() <= 1; });
    for (std::size_t i = 0; i < addends.size(); ++i) {
      const Shape shape = (*this)(type_of(siblings[i])).shape;
      addends[i] = broadcast_to(addends[i], are_rows ? Shape{shape.back()} : shape);
    }
    return concat(addends, -1);
  }
};

}  // namespace

Program merge_products(const Program& program) {
  return rewrite_program<SiblingMerger>(rewrite_program<SumMerger>(program));
}

}  // namespace gyre
