#include "core/autodiff/inner_lengths.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "core/autodiff/finished_rows.hpp"
#include "core/graph/rewrite.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

/// Moves invariant work out of the inner loops, which can no longer be done once their invariants are carries.
class InnerHoister : public Rewriter {
 public:
  explicit InnerHoister(Graph& graph) : Rewriter(graph) {}

  const Node& rewrite(const Node& node) { return *copy(node)[0].node(); }

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (node.op == &op::loop) hoist_invariant_work(loop_of(node));
    return copy(node);
  }
};

/// Gives each inner loop the lengths `select(active, its steps, 0)`. A loop with lengths wants the rows as the first
/// axis, so they are moved there on the way in, and back on the way out.
///
/// Takes the first axis of the batch's size for the rows. A wrong guess does no harm, as `FinishedRows` checks each
/// loop.
class LengthsPasser : public Rewriter {
 public:
  explicit LengthsPasser(const Node& node)
      : Rewriter(node.output().graph()), outermost_(loop_of(node)), batch_(outermost_.lengths.shape(0)) {}

  std::optional<std::vector<Expr>> rewrite() {
    OpenScope scope(target(), outermost_.name);
    const Node& made = finish(outermost_, start_body(outermost_, scope), scope);
    return independent_ ? std::optional(made.outputs()) : std::nullopt;
  }

 private:
  /// -1 if there is none.
  int row_axis(const Expr& x) const {
    const auto found = std::ranges::find(x.shape(), batch_);
    return type_of(x).array || found == x.shape().end() ? -1 : static_cast<int>(found - x.shape().begin());
  }

  /// Copies the body. `adjust` may change its results.
  const Node& finish(const Loop& loop, Loop fresh, OpenScope& scope, const std::function<void(Loop&)>& adjust = {}) {
    if (!fresh.active.defined()) fresh.active = make_parameter(target(), {boolean, {batch_}});
    const Expr outer = std::exchange(active_, fresh.active);
    finish_body(loop, fresh);
    active_ = outer;
    if (adjust) adjust(fresh);
    scope.close();
    const Node& made = make_loop(target(), std::move(fresh));
    independent_ = independent_ && FinishedRows(loop_of(made)).have_no_effect();
    return made;
  }

  std::vector<Expr> visit(const Node& node) override {
    const auto has_rows = [&](const Expr& x) { return row_axis(x) >= 0; };
    if (node.op != &op::loop || std::ranges::none_of(node.operands, has_rows)) return copy(node);
    const Loop& loop = loop_of(node);
    const bool has_lengths = loop.lengths.defined();
    if (has_lengths && loop.lengths.shape(0) != batch_) return copy(node);
    // With lengths of its own, a loop has said which of its values are rows, and they come first.
    const auto axis_of = [&](const Expr& x, bool per_row) {
      if (!has_lengths) return row_axis(x);
      return per_row ? 0 : -1;
    };

    Loop with_lengths = loop;
    Expr all_steps = (*this)(loop.lengths);
    if (!has_lengths)
      all_steps = target().value_of(loop.steps ? (*this)(*loop.steps) : std::numeric_limits<std::int32_t>::max());
    with_lengths.lengths = select(active_, all_steps, 0);
    for (Loop::Carry& carry : with_lengths.carries) {
      const int axis = axis_of(carry.parameter, carry.per_row);
      carry.per_row = axis >= 0;
      if (axis > 0) carry.initial = move_axis((*this)(carry.initial), axis, 0);
    }
    for (Loop::Sequence& sequence : with_lengths.sequences) {
      const int axis = axis_of(sequence.parameter, sequence.per_row);
      sequence.per_row = axis >= 0;
      if (axis > 0) sequence.source = move_axis((*this)(sequence.source), axis + 1, 1);
    }
    // Only carries and sequences can be rows, so rows that the body captures become carries that never change.
    std::vector<std::pair<Expr, Expr>> captured;
    std::vector<Expr> captured_rows;
    for (const Expr& x : loop.invariants) {
      if (x.node()->scope->depth < outermost_.scope->depth || !has_rows(x)) continue;
      captured.emplace_back(x, (*this)(x));
      captured_rows.push_back(move_axis((*this)(x), row_axis(x), 0));
    }

    OpenScope scope(target(), loop.name);
    Loop fresh = start_body(with_lengths, scope);
    if (!fresh.active.defined()) fresh.active = make_parameter(target(), {boolean, {batch_}});
    const auto bind_with_rows_at = [&](const Expr& old, const Expr& parameter, int axis) {
      if (axis >= 0) bind(old, move_axis(parameter, 0, axis));
    };
    for (std::size_t i = 0; i < loop.carries.size(); ++i)
      bind_with_rows_at(loop.carries[i].parameter, fresh.carries[i].parameter,
                        axis_of(loop.carries[i].parameter, false));
    for (std::size_t i = 0; i < loop.sequences.size(); ++i)
      bind_with_rows_at(loop.sequences[i].parameter, fresh.sequences[i].parameter,
                        axis_of(loop.sequences[i].parameter, false));
    for (std::size_t i = 0; i < captured.size(); ++i) {
      if (!has_lengths && captured[i].second.is(active_)) {
        bind(captured[i].first, fresh.active);
        continue;
      }
      const Expr parameter = make_parameter(target(), type_of(captured_rows[i]));
      fresh.carries.push_back({captured_rows[i], parameter, parameter, true});
      bind_with_rows_at(captured[i].first, parameter, row_axis(captured[i].first));
    }

    const LoopResults made(finish(loop, std::move(fresh), scope, [&](Loop& body) {
      for (std::size_t i = 0; i < loop.carries.size(); ++i)
        body.carries[i].next = to_front(body.carries[i].next, axis_of(loop.carries[i].parameter, false));
      for (Loop::Output& output : body.outputs) {
        const int axis = axis_of(output.value, output.per_row);
        output = {to_front(output.value, axis), axis >= 0};
      }
    }));
    for (const auto& [old, outside] : captured) bind(old, outside);

    std::vector<Expr> results;
    for (std::size_t i = 0; i < loop.carries.size(); ++i) {
      const int axis = axis_of(loop.carries[i].parameter, false);
      results.push_back(axis > 0 ? move_axis(made.finals[i], 0, axis) : made.finals[i]);
    }
    for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
      const int axis = axis_of(loop.outputs[i].value, false);
      results.push_back(axis > 0 ? move_axis(made.stacks[i], 1, axis + 1) : made.stacks[i]);
    }
    results.push_back(made.steps_taken);
    return results;
  }

  static Expr to_front(const Expr& x, int axis) { return axis > 0 ? move_axis(x, axis, 0) : x; }

  const Loop& outermost_;
  Dim batch_;
  /// Of the loop whose body is being copied.
  Expr active_;
  bool independent_ = true;
};

}  // namespace

std::optional<std::vector<Expr>> with_inner_lengths(const Node& node) {
  if (std::ranges::count(loop_of(node).nodes, &op::loop, &Node::op) == 0) return std::nullopt;
  return LengthsPasser(InnerHoister(node.output().graph()).rewrite(node)).rewrite();
}

}  // namespace gyre
