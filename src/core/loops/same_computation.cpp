#include "core/loops/same_computation.hpp"

#include <algorithm>
#include <set>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"

namespace gyre {
namespace {

bool same_tensor(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes());
}

/// Walks two computations side by side. Each `match` compares what it can at once, and queues the values beneath.
class Matcher {
 public:
  explicit Matcher(const Scope& body) : first_id_(body.index.node()->id) {}

  void assume(const Expr& a, const Expr& b) { accepted_.emplace(a.node(), b.node()); }

  bool match(const Expr& a, const Expr& b) {
    if (a.is(b)) return true;
    if (!a.defined() || !b.defined() || a.output() != b.output()) return false;
    if (accepted_.emplace(a.node(), b.node()).second) pending_.emplace_back(a.node(), b.node());
    return true;
  }

  bool finish() {
    while (!pending_.empty()) {
      const auto [a, b] = pending_.back();
      pending_.pop_back();
      if (!match(*a, *b)) return false;
    }
    return true;
  }

 private:
  template <class T>
  bool match(const std::vector<T>& a, const std::vector<T>& b) {
    return std::ranges::equal(a, b, [this](const T& x, const T& y) { return match(x, y); });
  }

  bool match(const Node& a, const Node& b) {
    if (a.op != b.op || a.op == &op::parameter || std::min(a.id, b.id) < first_id_) return false;
    const Attributes& x = a.attributes;
    const Attributes& y = b.attributes;
    if (x.ints != y.ints || x.dtype != y.dtype || x.text != y.text || !x.variable.is(y.variable)) return false;
    if (!same_tensor(x.tensor, y.tensor) || !match(x.dims, y.dims) || !match(a.operands, b.operands)) return false;
    return (!x.loop || match(*x.loop, *y.loop)) && (!x.gradient || match(*x.gradient, *y.gradient));
  }

  bool match(const Dim& a, const Dim& b) {
    if (a == b) return true;
    if (a.is_constant() || b.is_constant()) return false;
    return DimTerms::constant_of(a) == DimTerms::constant_of(b) && match(DimTerms::of(a), DimTerms::of(b));
  }

  bool match(const DimTerms::Term& a, const DimTerms::Term& b) {
    return a.factor == b.factor && match(a.atoms, b.atoms);
  }

  bool match(const Loop::Carry& a, const Loop::Carry& b) {
    assume(a.parameter, b.parameter);
    return a.per_row == b.per_row && match(a.initial, b.initial);
  }

  bool match(const Loop::Sequence& a, const Loop::Sequence& b) {
    assume(a.parameter, b.parameter);
    return a.per_row == b.per_row && match(a.source, b.source);
  }

  bool match(const Loop& a, const Loop& b) {
    assume(a.scope->index, b.scope->index);
    assume(a.active, b.active);
    if (a.name != b.name || a.reverse != b.reverse || a.recompute != b.recompute || a.branch != b.branch) return false;
    if (a.steps.has_value() != b.steps.has_value() || !match(a.steps.value_or(0), b.steps.value_or(0))) return false;
    return std::ranges::equal(a.outputs, b.outputs, {}, &Loop::Output::per_row, &Loop::Output::per_row) &&
           match(a.carries, b.carries) && match(a.sequences, b.sequences) && match(a.lengths, b.lengths) &&
           match(a.enter, b.enter) && match(a.results(), b.results());
  }

  bool match(const GradientBody& a, const GradientBody& b) {
    if (a.outputs.size() != b.outputs.size()) return false;
    assume(a.scope->index, b.scope->index);
    for (std::size_t i = 0; i < a.outputs.size(); ++i) {
      assume(a.outputs[i], b.outputs[i]);
      assume(a.output_gradients[i], b.output_gradients[i]);
    }
    return match(a.input_gradients, b.input_gradients);
  }

  std::int64_t first_id_;
  std::set<std::pair<const Node*, const Node*>> accepted_;
  std::vector<std::pair<const Node*, const Node*>> pending_;
};

}  // namespace

bool same_computation(const ExprPairs& pairs, const ExprPairs& twins, const Scope& body) {
  Matcher matcher(body);
  for (const auto& [a, b] : twins) matcher.assume(a, b);
  return std::ranges::all_of(pairs, [&](const auto& pair) { return matcher.match(pair.first, pair.second); }) &&
         matcher.finish();
}

}  // namespace gyre
