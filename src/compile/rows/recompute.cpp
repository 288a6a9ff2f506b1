// Has a gradient recompute large states instead of reading one for every step. The gradient of
//
//   S = a * S + outer(k, v)
//
// needs S at each step, which is far more than the a, k and v that it is made from. So the backward loop's body gets a
// copy of that equation, and the forward loop need store S only now and then. The graph keeps its meaning: S is still a
// sequence of the backward loop, and the copy one more output. `Program::recomputed` tells the scheduler that the one
// follows from the other.
#include <algorithm>
#include <utility>

#include "compile/passes.hpp"
#include "compile/rows/loop_rows.hpp"
#include "compile/value_table.hpp"
#include "core/graph/dim_terms.hpp"

namespace gyre {
namespace {

/// A smaller state is as quick to store as to recompute.
constexpr std::int64_t min_recomputed_words = 256;

/// How one backward loop can do without its forward loop's large outputs.
struct Recomputation {
  const Node* forward;
  const Node* backward;
  /// Among the forward loop's carries.
  std::vector<std::size_t> states;
  /// The small values of the forward body that the backward loop must be given for that.
  std::vector<Expr> inputs;
  /// Each large output that is no longer stored, and the sequence of the backward loop that it was.
  std::vector<std::pair<std::size_t, std::size_t>> dropped;
};

using LoopReaders = std::unordered_map<Expr, std::vector<const Node*>>;

class RecomputationFinder {
 public:
  RecomputationFinder(const Node& node, bool batched, const LoopReaders& readers)
      : loop_(loop_of(node)),
        stacks_(LoopResults(node).stacks),
        facts_(loop_),
        rows_(loop_, facts_, batched),
        readers_(readers),
        found_{&node} {
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      const Dim words = words_of(loop_.carries[i].parameter);
      if (!rows_.is_accumulator(i) && words.is_constant()) largest_ = std::max(largest_, words.value());
    }
  }

  std::optional<Recomputation> find() {
    if (largest_ < min_recomputed_words || !find_large_outputs()) return std::nullopt;
    find_available_values();
    std::vector<Expr> pending;
    for (const auto& [output, sequence] : found_.dropped) pending.push_back(loop_.outputs[output].value);
    for (std::unordered_set<Expr> seen; !pending.empty();) {
      const Expr x = pending.back();
      pending.pop_back();
      if (facts_.is_local(x) && seen.insert(x).second && !expand(x, pending)) return std::nullopt;
    }
    const auto is_largest = [&](std::size_t i) { return words_of(loop_.carries[i].parameter) == largest_; };
    return std::ranges::any_of(found_.states, is_largest) ? std::optional(found_) : std::nullopt;
  }

 private:
  Dim words_of(const Expr& x) const {
    return rows_.axis(x) < 0 ? Dim(1) : element_count(row_shape(x.shape(), rows_.range(x)));
  }
  bool is_large(const Expr& x) const { return is_large_beside(words_of(x), largest_); }

  /// Whether `reader` takes the stack as one sequence and in no other way, over the same steps the other way round.
  std::optional<std::size_t> position_in(const Node* reader, const Expr& stack) const {
    if (reader == nullptr || reader->op != &op::loop || reader->scope != found_.forward->scope) return std::nullopt;
    const Loop& other = loop_of(*reader);
    const auto sequence =
        std::ranges::find_if(other.sequences, [&](const Loop::Sequence& s) { return s.source.is(stack); });
    const bool fits = sequence != other.sequences.end() && other.reverse != loop_.reverse &&
                      other.steps == loop_.steps && other.lengths.is(loop_.lengths) &&
                      sequence->per_row == loop_.lengths.defined();
    return fits ? std::optional(static_cast<std::size_t>(sequence - other.sequences.begin())) : std::nullopt;
  }

  bool find_large_outputs() {
    for (std::size_t i = 0; i < stacks_.size(); ++i) {
      const auto readers = readers_.find(stacks_[i]);
      if (!is_large(loop_.outputs[i].value) || readers == readers_.end()) continue;
      const Node* reader = readers->second[0];
      const std::optional<std::size_t> position = position_in(reader, stacks_[i]);
      if (readers->second.size() != 1 || !position || (found_.backward != nullptr && found_.backward != reader))
        return false;
      found_.backward = reader;
      found_.dropped.emplace_back(i, *position);
    }
    return found_.backward != nullptr;
  }

  /// The small values that the backward loop is given anyway, and what follows cheaply from those.
  void find_available_values() {
    for (std::size_t i = 0; i < stacks_.size(); ++i) {
      if (!is_large(loop_.outputs[i].value) && position_in(found_.backward, stacks_[i]))
        given_.insert(loop_.outputs[i].value);
    }
    for (const Loop::Sequence& sequence : loop_.sequences) {
      if (!is_large(sequence.parameter)) given_.insert(sequence.parameter);
    }
    const auto is_available = [&](const Expr& x) {
      return !facts_.is_local(x) || given_.contains(x) || derived_.contains(x);
    };
    for (const Node* node : loop_.nodes) {
      if ((node->op->traits.elementwise || node->op->traits.cheap) && !is_large(node->output()) &&
          std::ranges::all_of(node->operands, is_available)) {
        derived_.insert(node->output());
      }
    }
  }

  /// Notes how the backward loop gets `x`, and adds what that needs to `pending`. False if it cannot cheaply.
  bool expand(const Expr& x, std::vector<Expr>& pending) {
    const Node& node = *x.node();
    const auto carry = std::ranges::find_if(loop_.carries, [&](const Loop::Carry& c) { return c.parameter.is(x); });
    if (!is_large(x) && (given_.contains(x) || !derived_.contains(x))) {
      found_.inputs.push_back(x);
      return rows_.axis(x) == 0 || (node.op == &op::parameter && carry == loop_.carries.end());
    }
    if (carry != loop_.carries.end()) {
      found_.states.push_back(static_cast<std::size_t>(carry - loop_.carries.begin()));
      pending.push_back(carry->next);
      return rows_.axis(x) == 0 && words_of(x).is_constant();
    }
    pending.insert(pending.end(), node.operands.begin(), node.operands.end());
    return node.op != &op::parameter && node.op != &op::matmul && !has_weights_for_each_head(node, rows_.range(x));
  }

  const Loop& loop_;
  std::vector<Expr> stacks_;
  BodyFacts facts_;
  LoopRows rows_;
  const LoopReaders& readers_;
  Recomputation found_;
  std::int64_t largest_ = 0;
  std::unordered_set<Expr> given_;
  std::unordered_set<Expr> derived_;
};

void find_recomputations(std::span<const Expr> results, const Scope* scope, std::vector<Recomputation>& found) {
  const std::vector<Node*> nodes = nodes_needed(results, scope);
  LoopReaders readers;
  for (const Expr& result : results) readers[result].push_back(nullptr);
  for (const Node* node : nodes) {
    for (const Expr& operand : node->operands) {
      if (made_by(operand, op::loop)) readers[operand].push_back(node);
    }
  }
  for (const Node* node : nodes) {
    if (node->op != &op::loop) continue;
    const Loop& loop = loop_of(*node);
    const LoopForm form = choose_form(loop).form;
    if (form == LoopForm::step_by_step) {
      find_recomputations(loop.results(), loop.scope, found);
      continue;
    }
    const std::optional<Recomputation> one = RecomputationFinder(*node, form == LoopForm::rows, readers).find();
    // A loop has one set of checkpoints, so it takes part in one recomputation at most.
    const auto is_taken = [&](const Recomputation& other) {
      return other.backward == node || other.backward == one->backward;
    };
    if (one && choose_form(loop_of(*one->backward)).form == form && std::ranges::none_of(found, is_taken))
      found.push_back(*one);
  }
}

class RecomputationBuilder : public Rewriter {
 public:
  RecomputationBuilder(Graph& target, const std::vector<Recomputation>& all, std::vector<RecomputedState>& built)
      : Rewriter(target), all_(all), built_(built) {}

 private:
  std::vector<Expr> visit(const Node& node) override {
    for (const Recomputation& one : all_) {
      if (one.forward == &node) return build_forward(one);
      if (one.backward == &node) return build_backward(one);
    }
    if (!shares_values_ || node.op->evaluate == nullptr) return copy(node);
    // What the gradient computes anyway is then not computed twice.
    const Expr known = table_.find(*node.op, (*this)(node.operands), attributes_of(node), current_scope(target()));
    if (known.defined()) return {known};
    std::vector<Expr> copied = copy(node);
    table_.add(*copied[0].node());
    return copied;
  }

  static std::size_t position_of(std::vector<Loop::Output>& outputs, const Loop::Output& wanted) {
    const auto is_wanted = [&](const Loop::Output& o) {
      return o.value.is(wanted.value) && o.per_row == wanted.per_row;
    };
    const auto position = static_cast<std::size_t>(std::ranges::find_if(outputs, is_wanted) - outputs.begin());
    if (position == outputs.size()) outputs.push_back(wanted);
    return position;
  }

  static const Loop::Sequence* sequence_of(const Loop& loop, const Expr& x) {
    const auto found = std::ranges::find_if(loop.sequences, [&](const Loop::Sequence& s) { return s.parameter.is(x); });
    return found == loop.sequences.end() ? nullptr : &*found;
  }

  std::vector<Expr> build_forward(const Recomputation& one) {
    Loop loop = loop_of(*one.forward);
    const std::vector<Loop::Output> old = std::exchange(loop.outputs, {});
    const bool per_row = loop.lengths.defined();
    // The checkpoints come first, and are shared with no other output.
    std::vector<Loop::Output> others;
    std::vector<std::optional<std::size_t>> positions(old.size());
    for (std::size_t i = 0; i < old.size(); ++i) {
      if (std::ranges::count(one.dropped, i, &std::pair<std::size_t, std::size_t>::first) == 0)
        positions[i] = one.states.size() + position_of(others, old[i]);
    }
    std::vector<std::pair<Expr, std::size_t>> stored;
    for (const Expr& x : one.inputs) {
      if (sequence_of(loop, x) == nullptr)
        stored.emplace_back(x, one.states.size() + position_of(others, {x, per_row}));
    }
    for (const std::size_t state : one.states) {
      stored.emplace_back(loop.carries[state].parameter, loop.outputs.size());
      loop.outputs.push_back({loop.carries[state].parameter, per_row});
    }
    loop.outputs.insert(loop.outputs.end(), others.begin(), others.end());

    OpenScope scope(target(), loop.name);
    Loop fresh = start_body(loop, scope);
    finish_body(loop, fresh);
    scope.close();
    const LoopResults results(make_loop(target(), std::move(fresh)));
    for (const auto& [x, position] : stored) stacks_[x] = results.stacks[position];
    std::vector<Expr> replacements = results.finals;
    for (const std::optional<std::size_t>& position : positions)
      replacements.push_back(position ? results.stacks[*position] : Expr());
    replacements.push_back(results.steps_taken);
    return replacements;
  }

  std::vector<Expr> build_backward(const Recomputation& one) {
    const Loop& forward = loop_of(*one.forward);
    const Loop& old = loop_of(*one.backward);
    Loop loop = old;
    std::erase_if(loop.sequences, [&](const Loop::Sequence& s) {
      return std::ranges::any_of(one.dropped,
                                 [&](const auto& d) { return old.sequences[d.second].parameter.is(s.parameter); });
    });
    OpenScope scope(target(), loop.name);
    Loop fresh = start_body(loop, scope);
    const auto read = [&](const Expr& x) {
      const Loop::Sequence* own = sequence_of(forward, x);
      const Expr source = own != nullptr ? (*this)(own->source) : stacks_.at(x);
      const bool per_row = own != nullptr ? own->per_row : forward.lengths.defined();
      const auto is_same = [&](const Loop::Sequence& s) { return s.source.is(source) && s.per_row == per_row; };
      const auto position =
          static_cast<std::size_t>(std::ranges::find_if(fresh.sequences, is_same) - fresh.sequences.begin());
      if (position == fresh.sequences.size())
        fresh.sequences.push_back({source, make_parameter(target(), (*this)(type_of(x))), per_row});
      bind(x, fresh.sequences[position].parameter);
      return position;
    };
    for (const Expr& x : one.inputs) read(x);
    std::vector<RecomputedState> states;
    std::vector<Expr> successors;
    for (const std::size_t state : one.states) {
      const Loop::Carry& carry = forward.carries[state];
      states.push_back({stacks_.at(carry.parameter).node(), states.size(), nullptr, read(carry.parameter),
                        old.outputs.size() + states.size()});
      successors.push_back(carry.next);
    }
    shares_values_ = true;
    successors = run(successors, forward.scope);
    for (const auto& [output, sequence] : one.dropped)
      bind(old.sequences[sequence].parameter, run({&forward.outputs[output].value, 1}, forward.scope)[0]);
    finish_body(loop, fresh);
    shares_values_ = false;
    for (const Expr& x : successors) fresh.outputs.push_back({x, forward.lengths.defined()});
    scope.close();

    const Node& made = make_loop(target(), std::move(fresh));
    for (RecomputedState& state : states) state.backward = &made;
    built_.insert(built_.end(), states.begin(), states.end());
    std::vector<Expr> replacements = made.outputs();
    replacements.erase(replacements.end() - 1 - std::ssize(states), replacements.end() - 1);
    return replacements;
  }

  const std::vector<Recomputation>& all_;
  std::vector<RecomputedState>& built_;
  /// Where the new forward loops store values of their old bodies.
  std::unordered_map<Expr, Expr> stacks_;
  ValueTable table_;
  bool shares_values_ = false;
};

}  // namespace

Program recompute_large_states(Program program) {
  std::vector<Recomputation> found;
  find_recomputations(program.results, root_scope(program.graph), found);
  if (found.empty()) return program;
  std::vector<RecomputedState> built;
  Program result = rewrite_program<RecomputationBuilder>(program, found, built);
  result.recomputed = std::move(built);
  const auto still_fits = [](const RecomputedState& state) {
    const LoopForm form = choose_form(loop_of(*state.forward)).form;
    return form != LoopForm::step_by_step && choose_form(loop_of(*state.backward)).form == form;
  };
  return std::ranges::all_of(result.recomputed, still_fits) ? std::move(result) : std::move(program);
}

}  // namespace gyre
