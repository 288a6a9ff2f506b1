// Prepares loops for hoisting. Work that needs no carry can be done for many steps at once, as one large GEMM instead
// of a small one at each step. This pass separates such work from the work on carries that it is written together with:
//
//   concat(x, h) W + b    ->    (b + x W1) + h W2
//
// Nothing moves yet. `mark_phases` later finds that `b + x W1` needs no state, and runs it before the steps.
#include <algorithm>

#include "compile/body_rewriter.hpp"
#include "compile/passes.hpp"
#include "core/ops/int8.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

bool acts_on_last_axis(const Node& node) { return node.attributes.ints[0] == node.output().rank() - 1; }

/// The part of a product's matrix that goes with some of its inputs, or some of its outputs.
Expr part_of_matrix(const Expr& matrix, const Node& product, bool of_outputs, const Dim& begin, const Dim& size) {
  const bool transposed = product.attributes.ints[0] != 0;
  const ReopenedScope outside(matrix.graph(), current_scope(matrix.graph())->parent);
  return slice(matrix, transposed == of_outputs ? 0 : 1, begin, begin + size);
}

class ProductSplitter : public BodyRewriter {
 public:
  using BodyRewriter::BodyRewriter;

 private:
  Expr rewrite(const Node& node, const BodyFacts& facts) override {
    if (facts.is_product(node.output()) && !is_int8(node)) return split_inputs(node, facts);
    return node.op == &op::slice && acts_on_last_axis(node) && !can_fail(node) ? split_outputs(node, facts) : Expr();
  }

  /// concat(x, h) W = x W1 + h W2
  Expr split_inputs(const Node& product, const BodyFacts& facts) {
    const Expr& joined = product.operands[0];
    if (!made_by(joined, op::concat) || !facts.is_local(joined) || !acts_on_last_axis(*joined.node()) ||
        !joined.shape(-1).is_constant()) {
      return {};
    }
    std::vector<std::vector<Expr>> runs;
    std::optional<Phase> last;
    for (const Expr& part : joined.node()->operands) {
      const Phase phase = std::min(facts.phase(part), Phase::inside);
      if (phase != last) runs.emplace_back();
      runs.back().push_back((*this)(part));
      last = phase;
    }
    if (runs.size() < 2) return {};
    Expr sum;
    Dim begin = 0;
    for (const std::vector<Expr>& parts : runs) {
      const Expr inputs = concat(parts, -1);
      const Expr matrix = part_of_matrix((*this)(product.operands[1]), product, false, begin, inputs.shape(-1));
      const Expr term = apply(op::matmul, {inputs, matrix}, product.attributes);
      sum = sum.defined() ? sum + term : term;
      begin = begin + inputs.shape(-1);
    }
    return sum;
  }

  /// slice(g W) = g slice(W), where only some of the slices are needed for the next step.
  Expr split_outputs(const Node& part, const BodyFacts& facts) {
    const Expr& whole = part.operands[0];
    if (!facts.is_local(whole) || facts.is_result(whole)) return {};
    const std::vector<const Node*>& users = facts.users(whole);
    const auto is_slice = [](const Node* user) {
      return user->op == &op::slice && acts_on_last_axis(*user) && !can_fail(*user);
    };
    const auto can_wait = [&](const Node* user) { return facts.phase(user->output()) == Phase::after; };
    if (!std::ranges::all_of(users, is_slice) || std::ranges::none_of(users, can_wait)) return {};
    const std::vector<Expr> addends = facts.addends(whole);
    const auto splits = [&](const Expr& x) {
      return facts.is_product(x) && (x.is(whole) || facts.is_used_once(x)) && x.shape() == whole.shape();
    };
    if (std::ranges::none_of(addends, splits)) return {};

    const Shape& range = part.attributes.dims;
    Expr sum;
    for (const Expr& addend : addends) {
      Expr term = (*this)(addend);
      if (splits(addend)) {
        const Node& product = *addend.node();
        const Expr matrix = part_of_matrix((*this)(product.operands[1]), product, true, range[0], range[1]);
        term = apply(op::matmul, {(*this)(product.operands[0]), matrix}, product.attributes);
      } else if (term.rank() > 0 && term.shape(-1) != 1) {
        term = slice(term, -1, range[0], range[0] + range[1]);
      }
      sum = sum.defined() ? sum + term : term;
    }
    return sum;
  }
};

/// Orders each sum by when its terms are known, so that the early ones are added early.
class SumSorter : public BodyRewriter {
 public:
  using BodyRewriter::BodyRewriter;

 private:
  Expr rewrite(const Node& node, const BodyFacts& facts) override {
    if (!facts.ends_a_sum(node)) return {};
    std::vector<Expr> addends = facts.addends(node.output());
    // Large terms may cancel, so only a sum with a product in it, which rounds anyway, is reordered.
    if (std::ranges::none_of(addends, [&](const Expr& x) { return facts.is_product(x); })) return {};
    std::ranges::stable_sort(addends, {},
                             [&](const Expr& x) { return std::pair(facts.phase(x), !facts.is_product(x)); });
    Expr sum = (*this)(addends[0]);
    for (std::size_t i = 1; i < addends.size(); ++i) sum = apply(op::add, {sum, (*this)(addends[i])});
    return sum;
  }
};

}  // namespace

Program split_for_hoisting(const Program& program) {
  return rewrite_program<SumSorter>(rewrite_program<ProductSplitter>(program));
}

}  // namespace gyre
