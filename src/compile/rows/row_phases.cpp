// Hoisting and sinking in a row loop. Only what both depends on a state and feeds one must run step by step. The rest
// runs for a whole chunk of steps at once, where products are large GEMMs. For h = tanh(x W + h U):
//
//   before   load x, x W           hoisted: it needs no state
//   inside   + h U, tanh
//   after    store h               sunk: it feeds no state
//
// In a backward loop, the gradients of weights, biases, gains and inputs all sink.
#include <algorithm>

#include "compile/rows/row_passes.hpp"

namespace gyre {
namespace {

std::size_t index_of(const RowView& view) { return static_cast<std::size_t>(view.buffer); }

/// A matrix for each row and step, as in attention, is too large to keep for a chunk.
bool is_too_large_for_chunk(const RowPlan& plan, const RowInstruction& instruction) {
  if (plan.rows == 1 || instruction.op == RowOp::load || instruction.op == RowOp::store) return false;
  return (instruction.result.height != 1 && instruction.op != RowOp::accumulate_outer) ||
         std::ranges::any_of(instruction.operands, [](const RowView& view) { return view.height != 1; });
}

/// A state is overwritten at each step, so its readers in the phase `after` get a copy from every step.
void keep_history(RowPlan& plan) {
  std::vector<int> history(plan.buffers.size(), -1);
  std::vector<RowInstruction> copies;
  const auto redirect = [&](RowView& view) {
    if (plan.buffer(view).storage != Storage::state) return;
    int& copy = history[index_of(view)];
    if (copy < 0) {
      const Dim size = plan.buffer(view).size;
      copy = static_cast<int>(plan.buffers.size());
      plan.buffers.push_back({Storage::chunk, size});
      copies.push_back({RowOp::copy, {copy, 0, 1, size, size}, {{view.buffer, 0, 1, size, size}}});
      copies.back().phase = RowPhase::inside;
    }
    view.buffer = copy;
  };
  for (RowInstruction& instruction : plan.instructions) {
    if (instruction.phase != RowPhase::after) continue;
    std::ranges::for_each(instruction.operands, redirect);
    if (instruction.op == RowOp::store) redirect(instruction.result);
  }
  plan.instructions.insert(plan.instructions.begin(), copies.begin(), copies.end());
}

/// What is the same at each step and is read only inside is loaded once.
void load_constants_once(RowPlan& plan) {
  std::vector<bool> read_outside(plan.buffers.size());
  for (const RowInstruction& instruction : plan.instructions) {
    if (instruction.phase == RowPhase::inside) continue;
    for (const RowView& view : views_read(instruction)) read_outside[index_of(view)] = true;
  }
  for (RowInstruction& load : plan.instructions) {
    if (load.op == RowOp::load && load.phase == RowPhase::before && load.transfer.step_stride == 0 &&
        !read_outside[index_of(load.result)]) {
      load.phase = RowPhase::start;
      plan.buffer(load.result).storage = Storage::state;
    }
  }
}

}  // namespace

void mark_phases(RowPlan& plan, const Passes& passes) {
  std::vector<RowInstruction>& instructions = plan.instructions;
  const auto runs_each_step = [&](std::size_t i) { return instructions[i].phase == RowPhase::before; };
  const auto is_state = [&](const RowView& view) { return plan.buffer(view).storage == Storage::state; };

  // Forwards: what depends on a state. A pinned instruction stays inside whether or not a state needs it.
  std::vector<bool> pinned(instructions.size());
  std::vector<bool> needs_state(instructions.size());
  std::vector<bool> holds_state(plan.buffers.size());
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    const RowInstruction& instruction = instructions[i];
    if (!runs_each_step(i) || instruction.op == RowOp::load || instruction.op == RowOp::store) continue;
    const bool reads_state = std::ranges::any_of(
        instruction.operands, [&](const RowView& v) { return is_state(v) || holds_state[index_of(v)]; });
    pinned[i] = is_state(instruction.result) || is_too_large_for_chunk(plan, instruction) ||
                (reads_state ? !passes.sink : !passes.hoist);
    needs_state[i] = reads_state || pinned[i];
    if (needs_state[i]) holds_state[index_of(instruction.result)] = true;
  }

  // Backwards: what feeds no pinned instruction sinks. Of the rest, what needs no state stays hoisted.
  std::vector<bool> feeds_step(plan.buffers.size());
  for (std::size_t i = instructions.size(); i-- > 0;) {
    RowInstruction& instruction = instructions[i];
    if (!runs_each_step(i)) continue;
    if (instruction.op == RowOp::store || (!pinned[i] && !feeds_step[index_of(instruction.result)])) {
      instruction.phase = RowPhase::after;
      continue;
    }
    if (needs_state[i]) instruction.phase = RowPhase::inside;
    for (const RowView& operand : instruction.operands) feeds_step[index_of(operand)] = true;
  }
  keep_history(plan);
  load_constants_once(plan);
  std::ranges::stable_sort(instructions, {}, &RowInstruction::phase);
}

}  // namespace gyre
