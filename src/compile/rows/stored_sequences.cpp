#include <algorithm>

#include "compile/schedule.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

/// The steps that read each value; null stands for whatever takes the scope's results.
using Readers = std::unordered_map<Expr, std::vector<Step*>>;

/// Whether only row loops over the same steps and rows as `loop` read the stack, and only as a sequence.
bool stays_between_loops(const Expr& stack, const Loop& loop, Readers& readers) {
  return std::ranges::all_of(readers[stack], [&](const Step* reader) {
    if (reader == nullptr || !reader->rows || reader->node == nullptr) return false;
    const Loop& other = loop_of(*reader->node);
    const auto as_rows = [&](const Loop::Sequence& s) {
      return s.source.is(stack) && s.per_row == loop.lengths.defined();
    };
    const auto is_stack = [&](const Expr& x) { return x.is(stack); };
    return other.lengths.is(loop.lengths) && other.steps == loop.steps &&
           std::ranges::count_if(other.sequences, as_rows) == std::ranges::count_if(reader->node->operands, is_stack);
  });
}

Expr stack_of(const Node& node, const Expr& value) {
  const std::vector<Loop::Output>& outputs = loop_of(node).outputs;
  const auto found = std::ranges::find_if(outputs, [&](const Loop::Output& output) { return output.value.is(value); });
  return found == outputs.end() ? Expr() : LoopResults(node).stacks[static_cast<std::size_t>(found - outputs.begin())];
}

/// Where a state is stored both before and after each step, has the readers of the former read the latter a step
/// earlier.
void store_state_once(RowPlan& plan, const Loop::Carry& carry, Readers& readers, Readers& shifted) {
  const Loop& loop = loop_of(*plan.loop);
  const Expr before = stack_of(*plan.loop, carry.parameter);
  const Expr after = stack_of(*plan.loop, carry.next);
  if (!before.defined() || !after.defined() || made_by(carry.next, op::parameter) ||
      !stays_between_loops(before, loop, readers))
    return;
  for (Step* reader : readers[before]) {
    if (!reader->rows) continue;
    shifted[after].push_back(reader);
    for (RowInstruction& load : reader->rows->instructions) {
      if (!load.transfer.tensor.is(before)) continue;
      load.transfer.tensor = after;
      load.transfer.initial = carry.initial;
      load.transfer.first_is_last = loop.reverse;
    }
  }
  std::erase_if(plan.instructions, [&](const RowInstruction& store) { return store.transfer.tensor.is(before); });
  std::erase_if(plan.results, [&](const Expr& x) { return x.is(before); });
}

/// Marks a store and the loads of its tensor as private, if all have the same rows on the first axis.
void make_private(const RowPlan& plan, Transfer& store, const std::vector<Step*>& readers) {
  std::vector<Transfer*> transfers{&store};
  for (Step* reader : readers) {
    if (!reader->rows || reader->rows->rows != plan.rows) return;
    for (RowInstruction& load : reader->rows->instructions) {
      if (load.transfer.tensor.is(store.tensor)) transfers.push_back(&load.transfer);
    }
  }
  const auto has_whole_rows = [&](const Transfer* t) {
    return t->step_stride != 0 && t->step_stride == plan.rows * t->row_stride;
  };
  if (!std::ranges::all_of(transfers, has_whole_rows)) return;
  for (Transfer* transfer : transfers) transfer->is_private = true;
}

}  // namespace

void trim_stored_sequences(std::vector<Step>& steps, std::span<const Expr> results) {
  Readers readers;
  for (const Expr& result : results) readers[result].push_back(nullptr);
  for (Step& step : steps) {
    for (const Expr& x : step.rows ? values_read(*step.rows) : step.node->operands) readers[x].push_back(&step);
  }
  for (Step& step : steps) {
    if (!step.rows || step.node == nullptr) continue;
    const Loop& loop = loop_of(*step.node);
    Readers shifted;
    for (const Loop::Carry& carry : loop.carries) store_state_once(*step.rows, carry, readers, shifted);
    for (RowInstruction& store : step.rows->instructions) {
      const Expr stack = store.transfer.tensor;
      if (store.op != RowOp::store || !stays_between_loops(stack, loop, readers)) continue;
      shifted[stack].insert(shifted[stack].end(), readers[stack].begin(), readers[stack].end());
      make_private(*step.rows, store.transfer, shifted[stack]);
    }
  }
}

}  // namespace gyre
