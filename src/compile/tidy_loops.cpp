// Dead code elimination across the boundary of a loop. Carries, sequences and outputs that no result depends on are
// dropped, and equal ones are shared. A gradient asks its forward loop for every value that it might need, and each
// output that is left costs memory at every step.
//
// An array that the body only appends to, once in each step, becomes an ordinary output, which a row program can store.
#include <algorithm>

#include "compile/passes.hpp"
#include "compile/rows/body_facts.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

/// The values, in any scope, that the program's results depend on.
std::unordered_set<Expr> live_values(const Program& program) {
  std::unordered_set<Expr> live;
  std::vector<Expr> pending;
  std::unordered_map<Expr, std::vector<Expr>> behind_parameter;
  const auto reach = [&](const Expr& x) {
    if (x.defined() && live.insert(x).second) pending.push_back(x);
  };
  std::ranges::for_each(program.results, reach);
  std::unordered_set<const Node*> entered;
  while (!pending.empty()) {
    const Expr x = pending.back();
    pending.pop_back();
    const Node& node = *x.node();
    std::ranges::for_each(node.sizes, reach);
    if (node.op != &op::loop) {
      std::ranges::for_each(node.op == &op::parameter ? behind_parameter[x] : node.operands, reach);
      continue;
    }
    const Loop& loop = loop_of(node);
    if (entered.insert(&node).second) {
      for (const Loop::Carry& carry : loop.carries) behind_parameter[carry.parameter] = {carry.initial, carry.next};
      for (const Loop::Sequence& sequence : loop.sequences) behind_parameter[sequence.parameter] = {sequence.source};
      for (const Expr& control : {loop.lengths, loop.enter, loop.proceed}) reach(control);
    }
    const auto index = static_cast<std::size_t>(x.output());
    if (index < loop.carries.size()) {
      reach(loop.carries[index].parameter);
    } else if (index - loop.carries.size() < loop.outputs.size()) {
      reach(loop.outputs[index - loop.carries.size()].value);
    }
  }
  return live;
}

/// If all that the body does with an array is to append one element at each step: the carry that counts them.
const Loop::Carry* append_counter(const Loop& loop, const BodyFacts& facts, const Loop::Carry& array) {
  if (loop.reverse || !made_by(array.next, op::array_write) || !facts.is_used_once(array.next) ||
      !facts.is_used_once(array.parameter)) {
    return nullptr;
  }
  const std::vector<Expr>& write = array.next.node()->operands;
  if (!write[0].is(array.parameter) || write[2].shape(0) != 1) return nullptr;
  const auto counter = std::ranges::find_if(loop.carries, [&](const Loop::Carry& carry) {
    const std::vector<Expr>& increment = carry.next.node()->operands;
    return carry.parameter.is(write[1]) && made_by(carry.next, op::add) && increment[0].is(write[1]) &&
           is_filled_with(increment[1], 1);
  });
  return counter == loop.carries.end() ? nullptr : &*counter;
}

class LoopTidier : public Rewriter {
 public:
  LoopTidier(Graph& target, std::unordered_set<Expr> live, bool& more)
      : Rewriter(target), live_(std::move(live)), more_(more) {}

 private:
  std::vector<Expr> needs(const Node& node) override {
    std::vector<Expr> operands = node.operands;
    if (node.op == &op::loop) std::erase_if(operands, [&](const Expr& x) { return !live_.contains(x); });
    return operands;
  }

  /// How to get one of the old loop's results from the new loop.
  struct Source {
    std::optional<std::size_t> carry;
    std::optional<std::size_t> output;
    /// For an array that becomes an output: its initial value and where the first element goes.
    Expr array;
    Expr start;
  };

  std::vector<Expr> visit(const Node& node) override {
    if (node.op != &op::loop) return copy(node);
    const Loop& loop = loop_of(node);
    const LoopResults old(node);
    Loop kept = loop;
    kept.carries.clear();
    kept.outputs.clear();
    if (!live_.contains(loop.active)) kept.active = {};
    std::erase_if(kept.sequences, [&](const Loop::Sequence& s) { return !live_.contains(s.parameter); });
    std::vector<Source> sources = keep_carries(loop, kept);
    for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
      sources.push_back(live_.contains(old.stacks[i]) ? Source{.output = keep_output(kept, loop.outputs[i])}
                                                      : Source{});
    }

    OpenScope scope(target(), loop.name);
    Loop fresh = start_body(kept, scope);
    share_sequences(kept, fresh);
    finish_body(kept, fresh);
    scope.close();
    const LoopResults results(make_loop(target(), std::move(fresh)));

    std::vector<Expr> replacements;
    for (const Source& source : sources) {
      Expr value = source.carry    ? results.finals[*source.carry]
                   : source.output ? results.stacks[*source.output]
                                   : Expr();
      if (source.array.defined()) value = array_write((*this)(source.array), (*this)(source.start), value);
      replacements.push_back(value);
    }
    replacements.push_back(results.steps_taken);
    return replacements;
  }

  std::vector<Source> keep_carries(const Loop& loop, Loop& kept) {
    const BodyFacts facts(loop);
    std::vector<Source> sources(loop.carries.size());
    for (std::size_t i = 0; i < loop.carries.size(); ++i) {
      const Loop::Carry& carry = loop.carries[i];
      if (!live_.contains(carry.parameter)) continue;
      if (const Loop::Carry* counter = append_counter(loop, facts, carry)) {
        // As an output, the list is stored once if the gradient needs the same values.
        const ReopenedScope body(carry.next.graph(), loop.scope);
        sources[i] = {
            {}, keep_output(kept, {squeeze(carry.next.node()->operands[2], 0)}), carry.initial, counter->initial};
        more_ = true;
        continue;
      }
      for (std::size_t j = 0; j < i && !sources[i].carry; ++j) {
        const auto& terms = facts.accumulated_terms(i);
        const auto& others = facts.accumulated_terms(j);
        if (terms && others && loop.carries[j].initial.is(carry.initial) && loop.carries[j].per_row == carry.per_row &&
            std::ranges::equal(*terms, *others, std::equal_to<Expr>())) {
          sources[i].carry = sources[j].carry;
        }
      }
      if (sources[i].carry) continue;
      sources[i].carry = kept.carries.size();
      kept.carries.push_back(carry);
    }
    return sources;
  }

  std::size_t keep_output(Loop& kept, const Loop::Output& output) {
    for (std::size_t i = 0; i < kept.outputs.size(); ++i) {
      if (kept.outputs[i].value.is(output.value) && kept.outputs[i].per_row == output.per_row) return i;
    }
    kept.outputs.push_back(output);
    return kept.outputs.size() - 1;
  }

  void share_sequences(const Loop& old, Loop& fresh) {
    std::vector<Loop::Sequence> distinct;
    for (std::size_t i = 0; i < fresh.sequences.size(); ++i) {
      const Loop::Sequence& sequence = fresh.sequences[i];
      const auto same = std::ranges::find_if(distinct, [&](const Loop::Sequence& known) {
        return known.source.is(sequence.source) && known.per_row == sequence.per_row;
      });
      if (same == distinct.end()) {
        distinct.push_back(sequence);
      } else {
        bind(old.sequences[i].parameter, same->parameter);
      }
    }
    fresh.sequences = std::move(distinct);
  }

  std::unordered_set<Expr> live_;
  bool& more_;
};

}  // namespace

bool tidy_loops(Program& program) {
  bool more = false;
  program = rewrite_program<LoopTidier>(program, live_values(program), more);
  return more;
}

}  // namespace gyre
