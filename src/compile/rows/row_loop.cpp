// Lowers a loop to a row program. `LoopRows` follows the batch axis through the body, to prove that no row reads
// another, so that a thread can take its rows through all steps without synchronising. `LoopLowering` then translates:
//
//   a sequence                               ->  a load at each step
//   a carry that has the rows                ->  a state buffer, loaded at the start and stored at the finish
//   a carry that sums over rows and steps    ->  an accumulator, as for the gradient of a weight
//   an output                                ->  a store at each step
//   a select that masks finished rows        ->  nothing, since those rows do not run
#include "compile/rows/row_loop.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

std::optional<Dim> batch_size(const Loop& loop, const BodyFacts& facts) {
  if (loop.lengths.defined()) return loop.lengths.shape(0);
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    const Expr& state = loop.carries[i].parameter;
    if (!facts.accumulated_terms(i) && state.rank() >= 2 && fits_in_words(state)) return state.shape(0);
  }
  for (const Loop::Sequence& sequence : loop.sequences) {
    if (sequence.parameter.rank() >= 2) return sequence.parameter.shape(0);
  }
  return std::nullopt;
}

/// Whether the range is that axis, with at most some axes of size 1 beside it.
bool spans_only(const Expr& x, RowRange range, RowAxis axis) {
  for (int other = range.first; range.holds(other); ++other) {
    if (other != axis && x.shape(other) != 1) return false;
  }
  return !range.shared && range.holds(axis);
}

Expr behind_reshapes(Expr x, const BodyFacts& facts) {
  while (made_by(x, op::reshape) && facts.is_local(x)) x = x.node()->operands[0];
  return x;
}

}  // namespace

LoopRows::LoopRows(const Loop& loop, const BodyFacts& facts, bool batched) : loop_(loop), batched_(batched) {
  const bool has_lengths = loop.lengths.defined();
  for (std::size_t i = 0; i < loop.carries.size(); ++i)
    is_accumulator_.push_back(facts.accumulated_terms(i) && !loop.carries[i].per_row);
  if (loop.stops() || (has_lengths && !batched)) return;
  count_ = batched ? batch_size(loop, facts) : Dim(1);
  // An axis of size 1 cannot be told from one that is broadcast.
  if (batched && count_ == Dim(1)) count_.reset();
  if (!batched || !count_) return;

  const auto axis_with_rows = [&](const Expr& x) {
    const auto found = std::ranges::find(x.shape(), count());
    return found == x.shape().end() ? rows_shared : static_cast<RowAxis>(found - x.shape().begin());
  };
  if (loop.active.defined()) axes_.set(loop.active, 0);
  for (const Loop::Sequence& sequence : loop.sequences)
    axes_.set(sequence.parameter, axis_with_rows(sequence.parameter));
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    const Loop::Carry& carry = loop.carries[i];
    if (!is_accumulator_[i] && (carry.per_row || !has_lengths))
      axes_.set(carry.parameter, axis_with_rows(carry.parameter));
  }
  axes_.propagate(loop.nodes);
  // A sum whose terms keep their rows is a state like any other.
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    if (!is_accumulator_[i] || axes_(loop.carries[i].next) < 0) continue;
    is_accumulator_[i] = false;
    axes_.set(loop.carries[i].parameter, axes_(loop.carries[i].next));
  }
}

bool LoopRows::can_compute(const Node& node) const {
  const Expr x = node.output();
  if (axis(x) < 0 || node.op == &op::outer_sum || varies_in_shape(x, loop_.scope)) return false;
  if (node.op == &op::matmul && node.operands[1].node()->scope == loop_.scope) return false;
  const std::optional<std::vector<RowRange>> ranges = operand_rows(node, range(x));
  if (!ranges) return false;
  for (std::size_t i = 0; batched_ && i < ranges->size(); ++i) {
    const Expr& operand = node.operands[i];
    if (axis(operand) != rows_shared && !spans_only(operand, (*ranges)[i], axis(operand))) return false;
  }
  return true;
}

namespace {

class LoopLowering : public RowLowering {
 public:
  LoopLowering(const Node& node, bool batched)
      : loop_(loop_of(node)), results_(node), facts_(loop_), rows_(loop_, facts_, batched) {
    plan_.name = "loop " + loop_.name;
    plan_.layer = node.layer;
    plan_.loop = &node;
    plan_.rows = rows_.count();
  }

  std::optional<RowPlan> lower_all() {
    if (!rows_.exist() || !start_states()) return std::nullopt;
    if (!lower_nodes() || !lower_accumulators() || !store_outputs()) return std::nullopt;
    finish_states();
    return fits_ ? std::optional(std::move(plan_)) : std::nullopt;
  }

 private:
  /// Whether `x` can be read or written as a result with the rows of `range`.
  bool has_rows(const Expr& x, RowRange range) const {
    if (!fits_in_words(x) || !row_part(x.shape(), range)) return false;
    if (!rows_.batched()) return true;
    return (rows_.axis(x) == range.first || rows_.axis(x) == rows_shared) && x.rank() > range.first &&
           x.shape(range.first) == rows_.count();
  }

  /// Whether a value is zero in finished rows, so that skipping them changes nothing.
  bool is_masked(Expr x) const {
    while (made_by(x, op::broadcast)) x = x.node()->operands[0];
    return !loop_.lengths.defined() || (is_mask(*x.node()) && is_filled_with(x.node()->operands[2], 0));
  }

  bool is_mask(const Node& node) const {
    return node.op == &op::select && behind_reshapes(node.operands[0], facts_).is(loop_.active);
  }

  bool start_states() {
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      const Loop::Carry& carry = loop_.carries[i];
      if (carry.parameter.dtype() != float32) return false;
      if (rows_.is_accumulator(i)) continue;
      const RowRange range = rows_.range(carry.parameter);
      if (rows_.axis(carry.parameter) < 0 || !has_rows(carry.parameter, range) || !has_rows(carry.next, range))
        return false;
      if (loop_.lengths.defined() && !carry.per_row) {
        const std::optional<std::vector<Expr>>& terms = facts_.accumulated_terms(i);
        if (!terms || !std::ranges::all_of(*terms, [&](const Expr& x) { return is_masked(x); })) return false;
      }
      const RowView state = new_buffer(row_part(carry.parameter.shape(), range).value_or(RowView()), Storage::state);
      views_[carry.parameter] = state;
      RowInstruction& load = emit(RowOp::load, state);
      load.transfer = transfer_for(carry.initial, carry.parameter, range, false);
      load.phase = RowPhase::start;
    }
    return true;
  }

  /// The terms that an accumulator gains at each step. Each is a node that sums the rows, or in a body of one row any
  /// value.
  std::vector<Expr> summands(std::size_t carry) const {
    std::vector<Expr> terms = facts_.accumulated_terms(carry).value_or(std::vector<Expr>());
    for (Expr& term : terms) term = behind_reshapes(term, facts_);
    return terms;
  }

  bool is_sum_over_rows(const Expr& summand) const {
    return facts_.is_local(summand) && (made_by(summand, op::outer_sum) || rows_.axis(summand) == rows_summed);
  }

  bool lower_nodes() {
    std::vector<Expr> needed;
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      if (!rows_.is_accumulator(i)) needed.push_back(loop_.carries[i].next);
      for (const Expr& summand : rows_.is_accumulator(i) ? summands(i) : std::vector<Expr>()) {
        const std::vector<Expr> inputs =
            is_sum_over_rows(summand) ? summand.node()->operands : std::vector<Expr>{summand};
        needed.insert(needed.end(), inputs.begin(), inputs.end());
      }
    }
    for (const Loop::Output& output : loop_.outputs) needed.push_back(output.value);
    for (const Node* node : nodes_needed(needed, loop_.scope)) {
      if (node->op == &op::parameter) continue;
      if (!rows_.can_compute(*node)) return false;
      const Expr x = node->output();
      if (is_mask(*node) && node->operands[1].shape() == x.shape()) {
        views_[x] = view_of(node->operands[1], rows_.range(x));  // Only active rows run.
      } else {
        lower(*node, rows_.range(x));
      }
    }
    return true;
  }

  bool lower_accumulators() {
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      if (!rows_.is_accumulator(i)) continue;
      const Dim size = element_count(results_.finals[i].shape());
      const int accumulator = new_buffer({.width = size}, Storage::accumulator).buffer;
      const Expr& initial = loop_.carries[i].initial;
      plan_.accumulators.push_back({results_.finals[i], is_filled_with(initial, 0) ? Expr() : initial, accumulator});
      plan_.results.push_back(results_.finals[i]);
      for (const Expr& summand : summands(i)) {
        if (element_count(summand.shape()) != size || !add_to_accumulator(summand, accumulator)) return false;
      }
    }
    return true;
  }

  bool add_to_accumulator(const Expr& summand, int accumulator) {
    if (!is_sum_over_rows(summand)) {
      if (rows_.batched() || !has_rows(summand, {})) return false;
      accumulate(view_of(summand, {}), accumulator);
      return true;
    }
    const Node& node = *summand.node();
    const Expr& with_rows = node.operands[rows_.axis(node.operands[0]) >= 0 ? 0 : node.operands.size() - 1];
    const RowRange range = rows_.range(with_rows);
    if ((rows_.batched() && rows_.axis(summand) != rows_summed) || !operand_rows(node, range) ||
        !std::ranges::all_of(node.operands, [&](const Expr& x) { return has_rows(x, range); }) ||
        !is_masked(with_rows)) {
      return false;
    }
    lower_sum(node, range, accumulator);
    return true;
  }

  bool store_outputs() {
    for (std::size_t i = 0; i < loop_.outputs.size(); ++i) {
      const Expr& value = loop_.outputs[i].value;
      const RowRange range = loop_.outputs[i].per_row ? RowRange{0, 1} : rows_.range(value);
      if (!has_rows(value, range) || (loop_.lengths.defined() && !loop_.outputs[i].per_row)) return false;
      const RowView view = view_of(value, range);
      emit(RowOp::store, view).transfer = transfer_for(results_.stacks[i], value, range, true);
      plan_.results.push_back(results_.stacks[i]);
    }
    return true;
  }

  void finish_states() {
    std::vector<std::pair<RowView, RowView>> moves;
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      if (rows_.is_accumulator(i)) continue;
      const Loop::Carry& carry = loop_.carries[i];
      const RowRange range = rows_.range(carry.parameter);
      const RowView state = views_[carry.parameter];
      RowView next = view_of(carry.next, range);
      // All carries change at once, so one that another is made of is set aside first.
      if (plan_.buffer(next).storage == Storage::state) next = emit(RowOp::copy, new_buffer(state), {next}).result;
      moves.emplace_back(state, next);
      RowInstruction& store = emit(RowOp::store, state);
      store.transfer = transfer_for(results_.finals[i], carry.parameter, range, false);
      store.phase = RowPhase::finish;
      plan_.results.push_back(results_.finals[i]);
    }
    for (const auto& [state, next] : moves) emit(RowOp::copy, state, {next});
  }

  RowView import_value(const Expr& x, RowRange range) override {
    const RowView part = row_part(x.shape(), range).value_or(RowView());
    if (x.is(loop_.active)) return import_shared(x.graph().constant(1.0F), {});
    const auto sequence =
        std::ranges::find_if(loop_.sequences, [&](const Loop::Sequence& s) { return s.parameter.is(x); });
    const bool has_steps = sequence != loop_.sequences.end();
    fits_ = fits_ && (has_steps || !facts_.is_local(x));
    if (!has_steps && (range.shared || !rows_.batched())) return import_shared(x, part);
    RowView view = new_buffer(part);
    emit(RowOp::load, view).transfer = transfer_for(has_steps ? sequence->source : x, x, range, has_steps);
    return view;
  }

  const Loop& loop_;
  LoopResults results_;
  BodyFacts facts_;
  LoopRows rows_;
  bool fits_ = true;
};

}  // namespace

std::optional<RowPlan> lower_loop(const Node& node, bool batched) { return LoopLowering(node, batched).lower_all(); }

}  // namespace gyre
