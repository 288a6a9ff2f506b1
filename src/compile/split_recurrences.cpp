// Separates recurrences that have a product between them. With a token shift or a short convolution, a cell's
// projections read a state, and so would run step by step, though that state never depends on them:
//
//   loop { q = mix(x[t], last) W; S = f(S, q); last = x[t] }
//
//   ->    loop { before[t] = last; last = x[t] };  loop { q = mix(x[t], before[t]) W; S = f(S, q) }
//
// Each loop can then hoist or sink the product. A gradient has the same two recurrences in the other order.
#include <algorithm>
#include <bitset>

#include "compile/fission.hpp"
#include "compile/passes.hpp"
#include "compile/rows/loop_rows.hpp"
#include "core/graph/dim_terms.hpp"

namespace gyre {
namespace {

using Carries = std::bitset<64>;

class RecurrenceSplit {
 public:
  RecurrenceSplit(const Node& node, LoopForm form)
      : node_(node), loop_(loop_of(node)), form_(form), facts_(loop_), rows_(loop_, facts_, form == LoopForm::rows) {
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      if (!rows_.is_accumulator(i)) needs_[loop_.carries[i].parameter.node()].set(i);
    }
    for (const Node* member : loop_.nodes) {
      for (const Expr& operand : member->operands) needs_[member] |= needs(operand);
    }
  }

  std::optional<Fission> find() const {
    for (const Node* node : loop_.nodes) {
      if (!facts_.is_product(node->output()) || facts_.phase(node->output()) != Phase::inside) continue;
      const Carries first = with_their_sources(needs(node->output()));
      std::vector<Expr> nexts;
      for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
        if (first[i]) nexts.insert(nexts.end(), {loop_.carries[i].parameter, loop_.carries[i].next});
      }
      const std::vector<Node*> least = nodes_needed(nexts, loop_.scope);
      if (std::ranges::count(least, node) == 0) return split(first, {least.begin(), least.end()});
    }
    return std::nullopt;
  }

 private:
  using Belongs = std::function<bool(const Expr&)>;

  /// The states that a value reads within its step.
  Carries needs(const Expr& x) const {
    const auto found = needs_.find(x.node());
    return found == needs_.end() ? Carries() : found->second;
  }

  Carries with_their_sources(Carries carries) const {
    for (Carries known; known != carries;) {
      known = carries;
      for (std::size_t i = 0; i < loop_.carries.size(); ++i)
        carries |= known[i] ? needs(loop_.carries[i].next) : Carries();
    }
    return carries;
  }

  /// The first loop does either as little as it can or as much, whichever hands over less.
  std::optional<Fission> split(const Carries& first, const std::unordered_set<const Node*>& least) const {
    const Belongs as_little = [&](const Expr& x) { return least.contains(x.node()); };
    const Belongs as_much = [&](const Expr& x) {
      const auto carry = std::ranges::find_if(loop_.carries, [&](const Loop::Carry& c) { return c.parameter.is(x); });
      return (needs(x) & ~first).none() && (carry == loop_.carries.end() || (needs(carry->next) & ~first).none());
    };
    const Belongs& chosen = words_of(handed(as_little)) <= words_of(handed(as_much)) ? as_little : as_much;
    const std::vector<Expr> values = handed(chosen);
    if (!std::ranges::all_of(values, [&](const Expr& x) { return rows_.axis(x) == 0 && fits_in_words(x); }))
      return std::nullopt;
    Fission fission(node_, chosen, values, loop_.lengths.defined());
    const bool fits =
        choose_form(loop_of(*fission.first)).form == form_ && choose_form(loop_of(*fission.second)).form == form_;
    return fits ? std::optional(std::move(fission)) : std::nullopt;
  }

  /// What needs no state and no product, the second loop computes again. So it does a mask, which it must see.
  std::vector<Expr> handed(const Belongs& is_first) const {
    std::vector<Expr> results;
    for (const Loop::Carry& carry : loop_.carries) {
      if (!is_first(carry.parameter)) results.push_back(carry.next);
    }
    for (const Loop::Output& output : loop_.outputs) {
      if (!is_first(output.value)) results.push_back(output.value);
    }
    return values_at_cut(loop_, results, [&](const Expr& x) {
      return is_first(x) && (needs(x).any() || facts_.is_product(x)) && rows_.axis(x) >= 0 && !rows_.is_mask(*x.node());
    });
  }

  double words_of(const std::vector<Expr>& values) const {
    constexpr double unknown_size = 1e6;
    double words = 0;
    for (const Expr& x : values) {
      const Dim count = element_count(row_shape(x.shape(), rows_.range(x)));
      words += count.is_constant() ? static_cast<double>(count.value()) : unknown_size;
    }
    return words;
  }

  const Node& node_;
  const Loop& loop_;
  LoopForm form_;
  BodyFacts facts_;
  LoopRows rows_;
  std::unordered_map<const Node*, Carries> needs_;
};

class RecurrenceSplitter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (node.op != &op::loop) return copy(node);
    const Loop& loop = loop_of(node);
    // What is handed over grows with the steps, which nothing else in a loop without sequences need do.
    if (loop.carries.size() < 2 || loop.carries.size() > Carries().size() || loop.sequences.empty()) return copy(node);
    const LoopForm form = choose_form(loop).form;
    const std::optional<Fission> fission =
        form == LoopForm::step_by_step ? std::nullopt : RecurrenceSplit(node, form).find();
    return fission ? run(fission->results, node.scope) : copy(node);
  }
};

}  // namespace

Program split_recurrences(const Program& program) { return rewrite_program<RecurrenceSplitter>(program); }

}  // namespace gyre
