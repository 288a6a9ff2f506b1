// Turns a traced body into `Loop` ops: one, unless an option limits what the gradient costs. Those options are built
// from plain loops, so differentiation knows nothing of them.
//
// `truncate_gradient = k` (truncated backpropagation through time) cuts the steps in two:
//
//     loop(steps)   becomes   stop_gradient(loop(steps - k)), then loop(k)
//
// With lengths each row has its own last k steps, so there is one loop, whose body stops the gradient outside them.
//
// `checkpoint` (gradient checkpointing) cuts the steps into pieces of about sqrt(steps). The gradient stores only the
// carries between pieces and runs each piece again, so its residuals grow with sqrt(steps):
//
//     loop(103)     becomes   loop(10 pieces, each a loop(10)), then loop(3)

#include "core/loops/recurrence.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/graph_state.hpp"
#include "core/graph/rewrite.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// A run of consecutive positions, with the carries that enter it.
struct Segment {
  std::vector<Expr> carries;
  std::vector<Expr> sequences;
  std::optional<Dim> steps;
  /// Counted from the segment's first position.
  Expr lengths;
  /// The index of that position; undefined for 0.
  Expr first;

  Dim size() const { return steps.value_or(0); }
};

Expr offset(const Expr& first, const Expr& index) { return first.defined() ? first + index : index; }

Shape with_leading(Shape leading, const Expr& x, int replaced_axes) {
  leading.insert(leading.end(), x.shape().begin() + replaced_axes, x.shape().end());
  return leading;
}

class Builder {
 public:
  Builder(Graph& graph, const Recurrence& recurrence)
      : graph_(graph), recurrence_(recurrence), traced_(recurrence.loop) {}

  RecurrenceResults build(const std::string& label) {
    Segment whole{.steps = traced_.steps, .lengths = traced_.lengths};
    for (const Loop::Carry& carry : traced_.carries) whole.carries.push_back(carry.initial);
    for (const Loop::Sequence& sequence : traced_.sequences) whole.sequences.push_back(sequence.source);
    if (recurrence_.first_index != 0) whole.first = graph_.constant(recurrence_.first_index);
    if (!recurrence_.checkpoint && !recurrence_.truncate_gradient) return one_loop(whole, traced_.stops());

    // The pieces clamp their lengths, which would hide a bad one.
    if (whole.lengths.defined()) whole.lengths = check_index(whole.lengths, whole.size() + 1, label + ": lengths");
    if (traced_.stops()) {
      // The pieces depend on the number of steps, so a run with no gradient finds it first.
      const Dim taken = Dim::of(one_loop(whole, true).steps_taken);
      whole = part(whole, traced_.reverse ? whole.size() - taken : 0, taken);
    }
    const Node* in_one_piece = could_stream(whole) ? unsplit_loop(whole) : nullptr;
    RecurrenceResults results =
        recurrence_.truncate_gradient ? truncated(whole, *recurrence_.truncate_gradient) : with_gradient(whole);
    results.steps_taken = graph_.value_of(whole.size());
    if (in_one_piece != nullptr) {
      SplitLoop& split = GraphState::of(graph_).split_loops.emplace_back(SplitLoop{in_one_piece, results.finals});
      split.results.insert(split.results.end(), results.stacks.begin(), results.stacks.end());
    }
    return results;
  }

 private:
  using Method = RecurrenceResults (Builder::*)(const Segment&);

  /// The steps through which the gradient flows, where that differs by row.
  struct GradientWindow {
    Segment whole;
    std::int64_t size;
  };

  /// Whether a stream might carry this loop's state from one chunk to the next.
  bool could_stream(const Segment& whole) const {
    return current_scope(graph_) == root_scope(graph_) && !traced_.reverse && !traced_.stops() &&
           !whole.size().is_constant() &&
           std::ranges::none_of(whole.carries, [](const Expr& carry) { return type_of(carry).array; });
  }

  /// Gives each carry an initial node of its own, which `LoopCarrier` can replace, and builds the loop in one piece.
  const Node* unsplit_loop(Segment& whole) {
    for (Expr& carry : whole.carries) carry = identity(carry);
    return one_loop(whole, false).steps_taken.node();
  }

  /// A copy of the body, looped over `segment`. A `Loop` cannot both stop and be reversed, so such a one runs forwards
  /// over flipped sequences.
  RecurrenceResults one_loop(const Segment& segment, bool stops) {
    const bool flips = stops && traced_.reverse;
    Loop loop{.name = traced_.name,
              .steps = segment.steps,
              .reverse = traced_.reverse && !flips,
              .lengths = segment.lengths,
              .branch = traced_.branch};
    std::vector<Expr> sources = segment.sequences;
    if (flips) {
      for (Expr& source : sources) source = flip(source, 0);
    }

    OpenScope scope(graph_, traced_.name);
    loop.scope = scope.scope();
    Rewriter rewriter(graph_);
    const auto parameter_for = [&](const Expr& traced, const Type& type) {
      const Expr parameter = make_parameter(graph_, type);
      if (traced.defined()) rewriter.bind(traced, parameter);
      return parameter;
    };
    for (std::size_t i = 0; i < segment.carries.size(); ++i) {
      const Loop::Carry& carry = traced_.carries[i];
      loop.carries.push_back(
          {segment.carries[i], parameter_for(carry.parameter, type_of(carry.initial)), {}, carry.per_row});
    }
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const Loop::Sequence& sequence = traced_.sequences[i];
      loop.sequences.push_back(
          {sources[i], parameter_for(sequence.parameter, type_of(sequence.parameter)), sequence.per_row});
    }
    if (traced_.active.defined()) loop.active = parameter_for(traced_.active, type_of(traced_.active));
    const Expr index =
        offset(segment.first, flips ? graph_.value_of(segment.size() - 1) - scope.index() : scope.index());
    rewriter.bind(traced_.scope->index, index);
    for (const auto& [parameter, value] : recurrence_.bindings) rewriter.bind(parameter, rewriter(value));

    rewriter.run(traced_.results(), traced_.scope);
    for (std::size_t i = 0; i < loop.carries.size(); ++i) {
      loop.carries[i].next = within_window(rewriter(traced_.carries[i].next), loop.carries[i].per_row, index);
    }
    for (const Loop::Output& output : traced_.outputs) {
      loop.outputs.push_back({within_window(rewriter(output.value), output.per_row, index), output.per_row});
    }
    if (stops) {
      loop.enter = traced_.enter;
      loop.proceed = rewriter(traced_.proceed);
    }
    scope.close();

    LoopResults results(make_loop(graph_, std::move(loop)));
    if (flips) {
      for (Expr& stack : results.stacks) stack = flip(stack, 0);
    }
    return {results.finals, results.stacks, results.steps_taken};
  }

  /// `value`, with its gradient stopped in the rows for which step `index` is outside the truncation window.
  Expr within_window(const Expr& value, bool per_row, const Expr& index) const {
    if (!window_ || !is_floating(value.dtype())) return value;
    const Segment& whole = window_->whole;
    const Expr position = whole.first.defined() ? index - whole.first : index;
    const Expr end = per_row ? whole.lengths : graph_.value_of(whole.size());
    const Expr inside = traced_.reverse ? position < window_->size : position >= end - window_->size;
    return select(with_rank(inside, value.rank()), value, stop_gradient(value));
  }

  /// `whole` narrowed to `steps` positions from `begin`, without its sequences.
  Segment positions(const Segment& whole, const Dim& begin, const Dim& steps) const {
    Segment result{.carries = whole.carries, .steps = steps, .first = whole.first};
    if (!(begin == 0)) result.first = offset(whole.first, graph_.value_of(begin));
    if (whole.lengths.defined()) {
      result.lengths =
          cast(clamp(whole.lengths - graph_.value_of(begin), 0, graph_.value_of(steps)), whole.lengths.dtype());
    }
    return result;
  }

  Segment part(const Segment& whole, const Dim& begin, const Dim& steps) const {
    Segment result = positions(whole, begin, steps);
    for (const Expr& sequence : whole.sequences) result.sequences.push_back(slice(sequence, 0, begin, begin + steps));
    return result;
  }

  /// The first `steps` that run by `early`, and the others by `late`.
  RecurrenceResults split_at(const Segment& whole, const Dim& steps, Method early, Method late) {
    const Dim rest = whole.size() - steps;
    if (steps == 0) return (this->*late)(whole);
    if (rest == 0) return (this->*early)(whole);
    const RecurrenceResults before = (this->*early)(part(whole, traced_.reverse ? rest : 0, steps));
    Segment second = part(whole, traced_.reverse ? 0 : steps, rest);
    second.carries = before.finals;
    RecurrenceResults results = (this->*late)(second);
    for (std::size_t i = 0; i < results.stacks.size(); ++i) {
      Expr& stack = results.stacks[i];
      stack = traced_.reverse ? concat({stack, before.stacks[i]}, 0) : concat({before.stacks[i], stack}, 0);
    }
    return results;
  }

  RecurrenceResults plain(const Segment& segment) { return one_loop(segment, false); }

  RecurrenceResults without_gradient(const Segment& segment) {
    RecurrenceResults results = plain(segment);
    for (Expr& stack : results.stacks) stack = stop_gradient(stack);
    for (std::size_t i = 0; i < results.finals.size(); ++i) {
      Expr& last = results.finals[i];
      last = stop_gradient(last);
      // If no step was cut off, the gradient reaches the initial carry.
      if (!segment.size().is_constant()) last = select(graph_.value_of(segment.size()) == 0, segment.carries[i], last);
    }
    return results;
  }

  RecurrenceResults truncated(const Segment& whole, std::int64_t size) {
    if (!whole.lengths.defined())
      return split_at(whole, maximum(whole.size() - size, 0), &Builder::without_gradient, &Builder::with_gradient);
    window_ = {whole, size};
    return with_gradient(whole);
  }

  /// One loop, or with `checkpoint` the whole pieces and then the steps that are left over.
  RecurrenceResults with_gradient(const Segment& segment) {
    if (!recurrence_.checkpoint) return plain(segment);
    const Dim steps = segment.size();
    if (steps == 0) return plain(segment);
    piece_ = steps.is_constant() ? Dim(static_cast<std::int64_t>(std::sqrt(static_cast<double>(steps.value()))))
                                 : Dim::of(maximum(cast(sqrt(cast(graph_.value_of(steps), float64)), int64), 1));
    pieces_ = steps / piece_;
    return split_at(segment, pieces_ * piece_, &Builder::in_pieces, &Builder::plain);
  }

  /// An outer loop that keeps only the carries between pieces for its gradient.
  RecurrenceResults in_pieces(const Segment& segment) {
    Loop outer{.name = traced_.name, .steps = pieces_, .reverse = traced_.reverse, .recompute = true};
    for (const Expr& sequence : segment.sequences) {
      outer.sequences.push_back({.source = reshape(sequence, with_leading({pieces_, piece_}, sequence, 1))});
    }
    OpenScope scope(graph_, traced_.name);
    outer.scope = scope.scope();
    Segment inner = positions(segment, Dim::of(scope.index()) * piece_, piece_);
    for (Expr& carry : inner.carries) {
      outer.carries.push_back({carry, make_parameter(graph_, type_of(carry))});
      carry = outer.carries.back().parameter;
    }
    for (Loop::Sequence& sequence : outer.sequences) {
      sequence.parameter = make_parameter(graph_, {sequence.source.dtype(), with_leading({}, sequence.source, 1)});
      inner.sequences.push_back(sequence.parameter);
    }
    const RecurrenceResults piece = plain(inner);
    for (std::size_t i = 0; i < outer.carries.size(); ++i) outer.carries[i].next = piece.finals[i];
    for (const Expr& stack : piece.stacks) outer.outputs.push_back({stack});
    scope.close();

    LoopResults results(make_loop(graph_, std::move(outer)));
    for (Expr& stack : results.stacks) stack = reshape(stack, with_leading({segment.size()}, stack, 2));
    return {results.finals, results.stacks};
  }

  Graph& graph_;
  const Recurrence& recurrence_;
  const Loop& traced_;
  std::optional<GradientWindow> window_;
  /// The steps in a checkpointed piece, and the number of whole pieces.
  Dim piece_;
  Dim pieces_;
};

}  // namespace

RecurrenceResults build(Graph& graph, const Recurrence& recurrence, const std::string& label) {
  const Loop& loop = recurrence.loop;
  if (loop.stops() && loop.reverse && loop.lengths.defined()) {
    fail(label,
         ": until, reverse and lengths do not combine, as the rows would start at different steps; flip the sequences "
         "and run forwards");
  }
  if (recurrence.truncate_gradient) {
    if (*recurrence.truncate_gradient < 1)
      fail(label, ": truncate_gradient must be at least 1; for no gradient, use stop_gradient");
    for (const Loop::Carry& carry : loop.carries) {
      if (type_of(carry.initial).array) {
        fail(label, ": truncate_gradient cannot cut a TensorArray or a List; collect the values as a scan's outputs");
      }
    }
  }
  return Builder(graph, recurrence).build(label);
}

}  // namespace gyre
