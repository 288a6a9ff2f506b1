// Trims what a forward loop stores for its backward loop, which is most of the memory that training takes.
//
// A state is stored once. A gradient often wants it both before and after each step, but those are the same values, one
// step apart:
//
//   store h_before[t], h_after[t]    ->    store h_after[t]
//   load h_before[t]                 ->    load h_after[t - 1], or the initial state if t is the first step
//
// A tensor that only row loops with the same rows and steps use is marked private. Nothing else sees its layout, so a
// back end may keep each thread's rows together, and need not clear its padding.
#include <algorithm>

#include "compile/schedule.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

/// The items that read each value; null stands for whatever takes the scope's results.
using Readers = std::unordered_map<Expr, std::vector<ScheduleItem*>>;

/// Whether only row loops over the same steps and rows as `loop` read the stack, and only as a sequence.
bool stays_between_loops(const Expr& stack, const Loop& loop, Readers& readers) {
  return std::ranges::all_of(readers[stack], [&](const ScheduleItem* reader) {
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
  if (!before.defined() || !after.defined() || plan.has_phase(RowPhase::checkpoint) ||
      made_by(carry.next, op::parameter) || !stays_between_loops(before, loop, readers))
    return;
  for (ScheduleItem* reader : readers[before]) {
    if (!reader->rows) continue;
    shifted[after].push_back(reader);
    for (RowInstruction& load : reader->rows->instructions) {
      if (!load.transfer.tensor.is(before)) continue;
      load.transfer.tensor = after;
      load.transfer.initial = carry.initial;
      load.transfer.stored_in_reverse = loop.reverse;
    }
  }
  std::erase_if(plan.instructions, [&](const RowInstruction& store) { return store.transfer.tensor.is(before); });
  std::erase_if(plan.results, [&](const Expr& x) { return x.is(before); });
}

/// Marks a store and the loads of its tensor as private, if all have the same rows on the first axis.
void make_private(const RowPlan& plan, Transfer& store, const std::vector<ScheduleItem*>& readers) {
  std::vector<Transfer*> transfers{&store};
  for (ScheduleItem* reader : readers) {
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

void trim_stored_sequences(std::vector<ScheduleItem>& items, std::span<const Expr> results) {
  Readers readers;
  for (const Expr& result : results) readers[result].push_back(nullptr);
  for (ScheduleItem& item : items) {
    for (const Expr& x : item.rows ? values_read(*item.rows) : item.node->operands) readers[x].push_back(&item);
  }
  for (ScheduleItem& item : items) {
    if (!item.rows || item.node == nullptr) continue;
    const Loop& loop = loop_of(*item.node);
    Readers shifted;
    for (const Loop::Carry& carry : loop.carries) store_state_once(*item.rows, carry, readers, shifted);
    for (RowInstruction& store : item.rows->instructions) {
      const Expr stack = store.transfer.tensor;
      if (store.op != RowOp::store || store.phase == RowPhase::checkpoint || !stays_between_loops(stack, loop, readers))
        continue;
      shifted[stack].insert(shifted[stack].end(), readers[stack].begin(), readers[stack].end());
      make_private(*item.rows, store.transfer, shifted[stack]);
    }
  }
}

void order_private_tensors(std::vector<ScheduleItem>& items) {
  std::unordered_set<Expr> row_major;
  for (ScheduleItem& item : items) {
    if (!item.rows) continue;
    for (RowInstruction& instruction : item.rows->instructions) {
      Transfer& transfer = instruction.transfer;
      if (!transfer.is_private) continue;
      if (instruction.op == RowOp::store && item.rows->prefers_single_rows) row_major.insert(transfer.tensor);
      transfer.is_row_major = row_major.contains(transfer.tensor);
    }
  }
}

}  // namespace gyre
