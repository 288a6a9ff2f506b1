// Lowers a loop to a row program:
//
//   a sequence                               ->  a load at each step
//   a carry that has the rows                ->  a state buffer, loaded at the start and stored at the finish
//   a carry that sums over rows and steps    ->  an accumulator, as for the gradient of a weight
//   an output                                ->  a store at each step
//   a select that masks finished rows        ->  nothing, since those rows do not run
//   a recomputed state                       ->  a checkpoint; in the gradient, also the steps from one to the next
#include "compile/rows/row_loop.hpp"

#include <algorithm>
#include <utility>

#include "compile/rows/row_lowering.hpp"
#include "core/graph/dim_terms.hpp"
#include "core/ops/elementwise.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

class LoopLowering : public RowLowering {
 public:
  LoopLowering(const Node& node, bool batched, std::span<const RecomputedState> recomputed)
      : node_(node),
        loop_(loop_of(node)),
        results_(node),
        facts_(loop_),
        rows_(loop_, facts_, batched),
        recomputed_(recomputed) {
    plan_.name = "loop " + loop_.name;
    plan_.layer = node.layer;
    plan_.loop = &node;
    plan_.rows = rows_.count();
  }

  RowPlan lower_all() {
    start_states();
    lower_recomputation();
    for (const Node* node : rows_.nodes()) lower_once(*node);
    lower_accumulators();
    store_outputs();
    finish_states();
    return std::move(plan_);
  }

 private:
  struct Move {
    Strided state;
    Expr next;
    RowRange rows;
  };

  Shape shape_of(const Expr& x) const { return row_shape(x.shape(), rows_.range(x)); }

  void start_states() {
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      if (rows_.is_accumulator(i)) continue;
      const Expr& x = loop_.carries[i].parameter;
      views_[x] = new_buffer(shape_of(x), Storage::state);
      transfer(RowOp::load, RowPhase::start, views_[x], loop_.carries[i].initial, x, rows_.range(x), false);
    }
  }

  void lower_once(const Node& node) {
    const Expr x = node.output();
    if (node.op == &op::parameter || views_.contains(x)) return;
    if (rows_.is_mask(node) && node.operands[1].shape() == x.shape()) {
      views_[x] = view_of(node.operands[1], rows_.range(x));
    } else {
      lower(node, rows_.range(x));
    }
  }

  /// Small values are computed once for both the recomputation and the gradient. Of the large ones, the states and the
  /// results of costly functions are kept for the gradient, which computes the others again.
  void lower_recomputation() {
    std::vector<Move> moves;
    std::vector<Expr> successors;
    std::vector<Expr> large;
    std::int64_t largest = 0;
    for (const RecomputedState& state : recomputed_) {
      if (state.backward != &node_) continue;
      const Loop::Sequence& sequence = loop_.sequences[state.sequence];
      const Expr& x = large.emplace_back(sequence.parameter);
      views_[x] = new_buffer(shape_of(x), Storage::state);
      transfer(RowOp::load, RowPhase::checkpoint, views_[x], sequence.source, x, rows_.range(x), true);
      moves.push_back({views_[x], successors.emplace_back(loop_.outputs[state.successor].value), rows_.range(x)});
      largest = std::max(largest, element_count(shape_of(x)).value());
    }
    std::vector<std::pair<Expr, Strided>> kept;
    const auto keep = [&](const Expr& x) {
      phase_ = RowPhase::recompute;
      copy(kept.emplace_back(x, new_buffer(shape_of(x), Storage::history)).second, views_[x]);
    };
    std::ranges::for_each(large, keep);
    for (const Node* node : nodes_needed(successors, loop_.scope)) {
      if (node->op == &op::parameter) continue;
      const bool is_large = is_large_beside(element_count(shape_of(node->output())), largest);
      phase_ = is_large ? RowPhase::recompute : RowPhase::before;
      lower_once(*node);
      if (is_large) large.push_back(node->output());
      if (is_large && std::ranges::count(floating_functions, node->op) > 0) keep(node->output());
    }
    phase_ = RowPhase::recompute;
    move_all_at_once(moves);
    phase_ = RowPhase::before;
    for (const Expr& x : large) views_.erase(x);
    for (const auto& [x, history] : kept) views_[x] = history;
  }

  void lower_accumulators() {
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      if (!rows_.is_accumulator(i)) continue;
      const int accumulator = new_buffer(results_.finals[i].shape(), Storage::accumulator).buffer;
      const Expr& initial = loop_.carries[i].initial;
      plan_.accumulators.push_back({results_.finals[i], is_filled_with(initial, 0) ? Expr() : initial, accumulator});
      plan_.results.push_back(results_.finals[i]);
      for (const Expr& summand : rows_.summands(i)) {
        if (const std::optional<RowRange> rows = rows_.summed_rows(summand)) {
          lower_sum(*summand.node(), *rows, accumulator);
        } else {
          accumulate(view_of(summand, {}), accumulator);
        }
      }
    }
  }

  void store_outputs() {
    for (std::size_t i = 0; i < loop_.outputs.size(); ++i) {
      const auto is_successor = [&](const RecomputedState& s) { return s.backward == &node_ && s.successor == i; };
      const auto is_checkpoint = [&](const RecomputedState& s) { return s.forward == &node_ && s.output == i; };
      if (std::ranges::any_of(recomputed_, is_successor)) continue;
      const Expr& value = loop_.outputs[i].value;
      const RowRange range = rows_.range(loop_.outputs[i]);
      transfer(RowOp::store, std::ranges::any_of(recomputed_, is_checkpoint) ? RowPhase::checkpoint : RowPhase::before,
               view_of(value, range), results_.stacks[i], value, range, true);
      plan_.results.push_back(results_.stacks[i]);
    }
  }

  void finish_states() {
    std::vector<Move> moves;
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      if (rows_.is_accumulator(i)) continue;
      const Expr& x = loop_.carries[i].parameter;
      moves.push_back({views_[x], loop_.carries[i].next, rows_.range(x)});
      transfer(RowOp::store, RowPhase::finish, views_[x], results_.finals[i], x, rows_.range(x), false);
      plan_.results.push_back(results_.finals[i]);
    }
    move_all_at_once(moves);
  }

  /// A state that another is made of is set aside first.
  void move_all_at_once(const std::vector<Move>& moves) {
    std::vector<Strided> values;
    for (const Move& move : moves) {
      Strided& next = values.emplace_back(view_of(move.next, move.rows));
      if (plan_.buffers[static_cast<std::size_t>(next.buffer)].storage != Storage::state) continue;
      const Strided aside = new_buffer(next.shape());
      copy(aside, std::exchange(next, aside));
    }
    for (std::size_t i = 0; i < moves.size(); ++i) copy(moves[i].state, values[i]);
  }

  Strided import_value(const Expr& x, RowRange range) override {
    const Shape shape = row_shape(x.shape(), range);
    if (x.is(loop_.active)) return import_shared(x.graph().constant(1.0F), {});
    const auto sequence =
        std::ranges::find_if(loop_.sequences, [&](const Loop::Sequence& s) { return s.parameter.is(x); });
    const bool has_steps = sequence != loop_.sequences.end();
    if (!has_steps && (range.shared || !rows_.batched())) return import_shared(x, shape);
    Strided view = new_buffer(shape);
    transfer(RowOp::load, RowPhase::before, view, has_steps ? sequence->source : x, x, range, has_steps);
    return view;
  }

  const Node& node_;
  const Loop& loop_;
  LoopResults results_;
  BodyFacts facts_;
  LoopRows rows_;
  std::span<const RecomputedState> recomputed_;
};

}  // namespace

LoopPlan plan_loop(const Node& node, std::span<const RecomputedState> recomputed) {
  LoopPlan plan{choose_form(loop_of(node))};
  if (plan.choice.form != LoopForm::step_by_step)
    plan.rows = LoopLowering(node, plan.choice.form == LoopForm::rows, recomputed).lower_all();
  return plan;
}

}  // namespace gyre
