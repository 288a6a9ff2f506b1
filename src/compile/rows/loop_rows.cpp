// Decides the form of a loop. `LoopRows` follows the batch axis through the body, to prove that no row reads another,
// so that a thread can take its rows through all steps without synchronising.
#include "compile/rows/loop_rows.hpp"

#include <algorithm>

#include "compile/passes.hpp"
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

/// For an op that no row program has.
std::string_view remedy_for(const Node& node) {
  const auto has_type = [&](DType dtype) {
    return node.types[0].dtype == dtype ||
           std::ranges::any_of(node.operands, [&](const Expr& x) { return x.dtype() == dtype; });
  };
  if (has_type(float64)) return "compute in float32";
  if (node.op == &op::gather || node.op == &op::scatter_add) return "index before the loop, or multiply by one_hot";
  if (node.op == &op::argmax) return "compare with max";
  if (node.op == &op::check_shape) return "give equal axes one name, so that no size need be checked in the step";
  if (node.op == &op::slice || node.op == &op::pad) return "use bounds that are known to lie within the axis";
  if (node.op == &op::matmul || node.op == &op::batch_matmul)
    return "compute the matrix before the loop, or give each row a small one of a constant size";
  if (has_type(int32) || has_type(int64)) return "compute in float32, or from values that need no state";
  return "apply it before or after the loop";
}

}  // namespace

LoopRows::LoopRows(const Loop& loop, const BodyFacts& facts, bool batched)
    : loop_(loop), facts_(facts), batched_(batched) {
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
  const std::optional<std::vector<RowRange>> ranges = operand_rows(node, range(x));
  if (!ranges) return false;
  // Weights have no range. They are packed before the first step.
  if (ranges->size() < node.operands.size() && facts_.is_local(node.operands.back())) return false;
  for (std::size_t i = 0; batched_ && i < ranges->size(); ++i) {
    const Expr& operand = node.operands[i];
    if (axis(operand) != rows_shared && !spans_only(operand, (*ranges)[i], axis(operand))) return false;
  }
  return true;
}

bool LoopRows::is_mask(const Node& node) const {
  return node.op == &op::select && behind_reshapes(node.operands[0], facts_).is(loop_.active);
}

/// Whether a value is zero in finished rows, so that skipping them changes nothing.
bool LoopRows::is_masked(Expr x) const {
  while (made_by(x, op::broadcast)) x = x.node()->operands[0];
  return !loop_.lengths.defined() || (is_mask(*x.node()) && is_filled_with(x.node()->operands[2], 0));
}

/// Whether `x` can be read or written as a result with the rows of `range`.
bool LoopRows::has_rows(const Expr& x, RowRange range) const {
  if (!fits_in_words(x)) return false;
  return !batched_ || ((axis(x) == range.first || axis(x) == rows_shared) && x.rank() > range.first &&
                       x.shape(range.first) == count());
}

std::vector<Expr> LoopRows::summands(std::size_t carry) const {
  std::vector<Expr> terms = facts_.accumulated_terms(carry).value_or(std::vector<Expr>());
  for (Expr& term : terms) term = behind_reshapes(term, facts_);
  return terms;
}

std::optional<RowRange> LoopRows::summed_rows(const Expr& summand) const {
  const Node& node = *summand.node();
  if (!facts_.is_local(summand) || !(batched_ ? axis(summand) == rows_summed : sums_outer_products(node)))
    return std::nullopt;
  const Expr& with_rows = axis(node.operands[0]) >= 0 ? node.operands[0] : node.operands.back();
  const RowRange rows = range(with_rows);
  const auto fits = [&](const Expr& x) { return has_rows(x, rows); };
  // The lines of a product's operands may be anything, as long as its number of matrices is fixed.
  const RowRange lines = node.op == &op::batch_matmul ? RowRange{summand.rank() - 2, 1} : rows;
  if (!operand_rows(node, lines) || !std::ranges::all_of(node.operands, fits) || !is_masked(with_rows))
    return std::nullopt;
  return rows;
}

std::vector<Node*> LoopRows::nodes() const {
  std::vector<Expr> needed;
  for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
    if (!is_accumulator(i)) needed.push_back(loop_.carries[i].next);
    for (const Expr& summand : is_accumulator(i) ? summands(i) : std::vector<Expr>()) {
      const std::vector<Expr> inputs = summed_rows(summand) ? summand.node()->operands : std::vector<Expr>{summand};
      needed.insert(needed.end(), inputs.begin(), inputs.end());
    }
  }
  for (const Loop::Output& output : loop_.outputs) needed.push_back(output.value);
  return nodes_needed(needed, loop_.scope);
}

/// Whether the carry is a state with a part for each row, or a sum of a term for each.
bool LoopRows::keeps_rows(std::size_t index) const {
  const Loop::Carry& carry = loop_.carries[index];
  if (is_accumulator(index)) {
    return std::ranges::all_of(summands(index), [&](const Expr& summand) {
      return element_count(summand.shape()) == element_count(carry.parameter.shape()) &&
             (summed_rows(summand) || !batched_);
    });
  }
  const RowRange rows = range(carry.parameter);
  if (axis(carry.parameter) < 0 || !has_rows(carry.parameter, rows) || !has_rows(carry.next, rows)) return false;
  if (!loop_.lengths.defined() || carry.per_row) return true;
  const std::optional<std::vector<Expr>>& terms = facts_.accumulated_terms(index);
  return terms && std::ranges::all_of(*terms, [&](const Expr& x) { return is_masked(x); });
}

std::string LoopRows::explain(const Node& node) const {
  if (node.op == &op::loop) {
    return message("its step has the loop '", loop_of(node).name, "'; give that a constant number of steps, at most ",
                   max_unrolled_steps, ", and no stop condition");
  }
  if (node.op == &op::parameter) return "its step uses its own index; pass what depends on that as a sequence";
  const Expr x = node.output();
  const std::string what = message("the op ", node.op->name, ", which gives ", x);
  if (varies_in_shape(x, loop_.scope))
    return what + ", changes its shape from step to step; use a mask on a fixed shape";
  const auto source = std::ranges::find_if(node.operands, [&](const Expr& operand) { return axis(operand) >= 0; });
  if (batched_ && axis(x) < rows_shared && source != node.operands.end() && operand_rows(node, {})) {
    return message(what, ", works across axis ", axis(*source), " of ", *source,
                   ", the batch; keep each row to itself, as layer norm does and batch norm does not");
  }
  return message(what, ", has no kernel for the rows of a loop; ", remedy_for(node));
}

std::string LoopRows::obstacle() const {
  if (loop_.stops()) return "it has a stop condition; give it a number of steps, or lengths";
  if (!exist()) return "it has no batch axis";
  for (const Loop::Carry& carry : loop_.carries) {
    if (type_of(carry.parameter).array) return "it carries an array or a list; collect the values as a scan's outputs";
    if (carry.parameter.dtype() != float32) return message("it carries ", carry.parameter, "; keep states in float32");
  }
  // What needs a state comes first, since the rest could have had a loop of its own.
  const Node* culprit = nullptr;
  for (const Node* node : nodes()) {
    if (node->op == &op::parameter ? !node->output().is(loop_.scope->index) : can_compute(*node)) continue;
    if (facts_.phase(node->output()) != Phase::before) return explain(*node);
    if (culprit == nullptr || culprit->op == &op::parameter) culprit = node;
  }
  if (culprit != nullptr) return explain(*culprit);
  const char* remedy = "; give it the batch as its first axis";
  for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
    if (keeps_rows(i)) continue;
    const Expr& x = loop_.carries[i].parameter;
    if (is_accumulator(i))
      return message("the sum ", x, " has a term that no row of the batch gives; add that outside the loop");
    return message("the state ", x, " is not one for each row", remedy);
  }
  for (const Loop::Output& output : loop_.outputs) {
    if (!has_rows(output.value, range(output)) || (loop_.lengths.defined() && !output.per_row))
      return message("the output ", output.value, " is not 32-bit numbers for each row", remedy);
  }
  return {};
}

LoopChoice choose_form(const Loop& loop) {
  const BodyFacts facts(loop);
  const LoopRows batched(loop, facts, true);
  const std::string mixing = batched.obstacle();
  if (mixing.empty()) return {LoopForm::rows};
  LoopChoice choice{LoopForm::step_by_step, loop.lengths.defined() ? mixing : LoopRows(loop, facts, false).obstacle()};
  if (choice.reason.empty()) choice = {LoopForm::one_row, batched.exist() ? mixing : ""};
  const auto is_state = [](const Loop::Carry& carry) { return is_floating(carry.parameter.dtype()); };
  if (loop.branch || std::ranges::none_of(loop.carries, is_state)) choice.reason.clear();
  return choice;
}

}  // namespace gyre
