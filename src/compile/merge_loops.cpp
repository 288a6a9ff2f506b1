// Common subexpression elimination for loops. A loop's gradient repeats the forward loop, with more outputs for the
// values that the backward loop needs. This pass finds such duplicates, so that the forward loop runs once:
//
//   y        = loop(x)
//   y, gates = loop(x)    ->    y, gates = loop(x)
//
// The two bodies are different nodes, so their carries must be proved equal, by induction over the steps.
#include <algorithm>
#include <set>
#include <unordered_set>

#include "compile/passes.hpp"
#include "compile/value_table.hpp"
#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

/// Proves values of two loops equal at every step, by induction: a pair that is met again is assumed equal.
class Equivalence {
 public:
  Equivalence(const Loop& a, const Loop& b) { enter(a, b); }

  bool holds() {
    while (possible_ && !pending_.empty()) {
      const auto [a, b] = pending_.back();
      pending_.pop_back();
      compare(a, b);
    }
    return possible_;
  }

  void assume(const Expr& a, const Expr& b) {
    if (a.is(b)) return;
    require(a.defined() && b.defined());
    if (possible_ && seen_.insert({a.node()->id, a.output(), b.node()->id, b.output()}).second)
      pending_.emplace_back(a, b);
  }

 private:
  void require(bool condition) { possible_ = possible_ && condition; }

  void enter(const Loop& a, const Loop& b) {
    loops_[a.scope] = &a;
    loops_[b.scope] = &b;
    require(a.reverse == b.reverse && a.branch == b.branch && a.steps.has_value() == b.steps.has_value());
    assume(a.steps.value_or(0), b.steps.value_or(0));
    assume(a.lengths, b.lengths);
    assume(a.enter, b.enter);
    assume(a.proceed, b.proceed);
  }

  void assume(const Dim& a, const Dim& b) {
    const auto& x = DimTerms::of(a);
    const auto& y = DimTerms::of(b);
    require(DimTerms::constant_of(a) == DimTerms::constant_of(b) && x.size() == y.size());
    for (std::size_t i = 0; possible_ && i < x.size(); ++i) {
      require(x[i].factor == y[i].factor);
      assume_all(x[i].atoms, y[i].atoms);
    }
  }

  template <class T>
  void assume_all(const std::vector<T>& a, const std::vector<T>& b) {
    require(a.size() == b.size());
    for (std::size_t i = 0; possible_ && i < a.size(); ++i) assume(a[i], b[i]);
  }

  void compare(const Expr& a, const Expr& b) {
    const Node& x = *a.node();
    const Node& y = *b.node();
    require(x.op == y.op && x.op != &op::input && x.scope->depth == y.scope->depth);
    if (!possible_) return;
    if (x.op == &op::parameter) return compare_parameters(a, b);
    if (x.op == &op::loop) return compare_loop_results(a, b);
    require(same_settings(x.attributes, y.attributes));
    assume_all(x.attributes.dims, y.attributes.dims);
    assume_all(x.operands, y.operands);
  }

  void compare_parameters(const Expr& a, const Expr& b) {
    require(loops_.contains(a.node()->scope) && loops_.contains(b.node()->scope) && a.node()->scope != b.node()->scope);
    if (!possible_) return;
    const Loop& x = *loops_[a.node()->scope];
    const Loop& y = *loops_[b.node()->scope];
    if ((a.is(x.scope->index) && b.is(y.scope->index)) || (a.is(x.active) && b.is(y.active))) return;
    const auto find = [](const auto& group, const Expr& parameter) {
      const auto found =
          std::ranges::find_if(group, [&](const auto& member) { return member.parameter.is(parameter); });
      return found == group.end() ? nullptr : &*found;
    };
    if (const Loop::Carry *p = find(x.carries, a), *q = find(y.carries, b); p != nullptr && q != nullptr) {
      require(p->per_row == q->per_row);
      assume(p->initial, q->initial);
      return assume(p->next, q->next);
    }
    const Loop::Sequence* p = find(x.sequences, a);
    const Loop::Sequence* q = find(y.sequences, b);
    if (p == nullptr || q == nullptr) return require(false);
    require(p->per_row == q->per_row);
    assume(p->source, q->source);
  }

  void compare_loop_results(const Expr& a, const Expr& b) {
    const Loop& x = loop_of(*a.node());
    const Loop& y = loop_of(*b.node());
    enter(x, y);
    auto i = static_cast<std::size_t>(a.output());
    auto j = static_cast<std::size_t>(b.output());
    require((i < x.carries.size()) == (j < y.carries.size()));
    if (!possible_) return;
    if (i < x.carries.size()) return assume(x.carries[i].parameter, y.carries[j].parameter);
    i -= x.carries.size();
    j -= y.carries.size();
    require((i < x.outputs.size()) == (j < y.outputs.size()));
    if (!possible_ || i == x.outputs.size()) return;
    require(x.outputs[i].per_row == y.outputs[j].per_row);
    assume(x.outputs[i].value, y.outputs[j].value);
  }

  bool possible_ = true;
  std::vector<std::pair<Expr, Expr>> pending_;
  std::set<std::array<std::int64_t, 4>> seen_;
  std::unordered_map<const Scope*, const Loop*> loops_;
};

bool always_equal(const Loop& a, const Expr& x, const Loop& b, const Expr& y) {
  Equivalence equivalence(a, b);
  equivalence.assume(x, y);
  return equivalence.holds();
}

/// Whether `later` could run where `first` does, after some loop-free work.
bool can_move_up(const Node& later, const Node& first) {
  std::vector<const Node*> pending{&later};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    for (const auto* group : {&node.operands, &node.sizes}) {
      for (const Expr& x : *group) {
        if (x.node()->scope != first.scope || x.node()->id < first.id) continue;
        if (made_by(x, op::loop)) return false;
        if (seen.insert(x.node()).second) pending.push_back(x.node());
      }
    }
  }
  return true;
}

/// A loop that can be merged into an earlier one.
struct Duplicate {
  const Node* node;
  /// For each of its carries, the equal one of the earlier loop, if any.
  std::vector<std::optional<std::size_t>> carries;
};

std::optional<Duplicate> as_duplicate(const Node& first, const Node& later) {
  const Loop& a = loop_of(first);
  const Loop& b = loop_of(later);
  if (a.name != b.name || a.steps != b.steps || !a.lengths.is(b.lengths) || !a.enter.is(b.enter)) return std::nullopt;
  Duplicate duplicate{&later, std::vector<std::optional<std::size_t>>(b.carries.size())};
  std::size_t matched = 0;
  for (std::size_t j = 0; j < b.carries.size(); ++j) {
    for (std::size_t offset = 0; offset < a.carries.size() && !duplicate.carries[j]; ++offset) {
      const std::size_t i = (j + offset) % a.carries.size();
      if (a.carries[i].initial.is(b.carries[j].initial) &&
          always_equal(a, a.carries[i].parameter, b, b.carries[j].parameter)) {
        duplicate.carries[j] = i;
        ++matched;
      }
    }
  }
  if (matched < std::min(a.carries.size(), b.carries.size())) return std::nullopt;
  if (matched == 0 &&
      (a.outputs.empty() || b.outputs.empty() || !always_equal(a, a.outputs[0].value, b, b.outputs[0].value))) {
    return std::nullopt;
  }
  return can_move_up(later, first) ? std::optional(duplicate) : std::nullopt;
}

/// The later duplicates of each loop.
using DuplicateGroups = std::unordered_map<const Node*, std::vector<Duplicate>>;

void find_duplicates(const std::vector<Node*>& nodes, DuplicateGroups& groups) {
  // Duplicates have the same first operand, which spares comparing every pair in a long chain of loops.
  std::unordered_map<Expr, std::vector<const Node*>> firsts_by_start;
  for (const Node* node : nodes) {
    if (node->op != &op::loop) continue;
    find_duplicates(loop_of(*node).nodes, groups);
    std::vector<const Node*>& firsts = firsts_by_start[node->operands.empty() ? Expr() : node->operands[0]];
    const bool joined = std::ranges::any_of(firsts, [&](const Node* first) {
      const std::optional<Duplicate> duplicate = as_duplicate(*first, *node);
      if (duplicate) groups[first].push_back(*duplicate);
      return duplicate.has_value();
    });
    if (!joined) firsts.push_back(node);
  }
}

class LoopMerger : public Rewriter {
 public:
  LoopMerger(Graph& target, const DuplicateGroups& groups) : Rewriter(target), groups_(groups) {}

 private:
  std::vector<Expr> visit(const Node& node) override {
    const auto group = groups_.find(&node);
    if (group == groups_.end()) return copy(node);
    for (const Duplicate& duplicate : group->second) {
      run(duplicate.node->operands, node.scope);
      run(duplicate.node->sizes, node.scope);
    }
    const Loop& first = loop_of(node);
    OpenScope scope(target(), first.name);
    Loop merged = start_body(first, scope);
    finish_body(first, merged);
    std::vector<Positions> positions;
    for (const Duplicate& duplicate : group->second) positions.push_back(append(merged, duplicate, scope));
    scope.close();

    const LoopResults results(make_loop(target(), std::move(merged)));
    for (std::size_t t = 0; t < positions.size(); ++t) {
      const LoopResults old(*group->second[t].node);
      for (std::size_t i = 0; i < old.finals.size(); ++i) bind(old.finals[i], results.finals[positions[t].carries[i]]);
      for (std::size_t i = 0; i < old.stacks.size(); ++i)
        bind(old.stacks[i], results.stacks[positions[t].first_output + i]);
      bind(old.steps_taken, results.steps_taken);
    }
    std::vector<Expr> own(results.finals.begin(), results.finals.begin() + std::ssize(first.carries));
    own.insert(own.end(), results.stacks.begin(), results.stacks.begin() + std::ssize(first.outputs));
    own.push_back(results.steps_taken);
    return own;
  }

  /// Where a duplicate's results are among the merged loop's.
  struct Positions {
    std::vector<std::size_t> carries;
    std::size_t first_output;
  };

  Positions append(Loop& merged, const Duplicate& duplicate, const OpenScope& scope) {
    const Loop& loop = loop_of(*duplicate.node);
    if (loop.active.defined() && merged.active.defined()) bind(loop.active, merged.active);
    for (std::size_t i = 0; i < loop.carries.size(); ++i) {
      if (const std::optional<std::size_t> same = duplicate.carries[i])
        bind(loop.carries[i].parameter, merged.carries[*same].parameter);
    }
    for (const Loop::Sequence& sequence : loop.sequences) {
      for (const Loop::Sequence& known : merged.sequences) {
        if (known.source.is((*this)(sequence.source)) && known.per_row == sequence.per_row)
          bind(sequence.parameter, known.parameter);
      }
    }
    Loop added = start_body(loop, scope);
    finish_body(loop, added);
    if (!merged.active.defined()) merged.active = added.active;
    Positions positions{{}, merged.outputs.size()};
    for (std::size_t i = 0; i < added.carries.size(); ++i) {
      positions.carries.push_back(duplicate.carries[i].value_or(merged.carries.size()));
      if (!duplicate.carries[i]) merged.carries.push_back(added.carries[i]);
    }
    merged.sequences.insert(merged.sequences.end(), added.sequences.begin(), added.sequences.end());
    merged.outputs.insert(merged.outputs.end(), added.outputs.begin(), added.outputs.end());
    return positions;
  }

  const DuplicateGroups& groups_;
};

}  // namespace

bool merge_loops(Program& program) {
  DuplicateGroups groups;
  find_duplicates(nodes_needed(program.results, root_scope(program.graph)), groups);
  if (!groups.empty()) program = rewrite_program<LoopMerger>(program, groups);
  return !groups.empty();
}

}  // namespace gyre
