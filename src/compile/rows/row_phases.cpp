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

/// With less work in an instruction, calling it for one row would cost more than the row.
constexpr std::int64_t min_words_of_single_row = 256;

std::size_t index_of(const RowView& view) { return static_cast<std::size_t>(view.buffer); }

/// Tells the instructions on matrices, as in attention or on a matrix state, from those on vectors. Hoisting or sinking
/// the former would keep a matrix for each row and step of a chunk. A vector that is split into heads has two axes too,
/// but is no larger than the products that it comes from.
class MatrixWork {
 public:
  explicit MatrixWork(const RowPlan& plan) : is_one_row_(plan.rows == 1) {
    for (const RowInstruction& instruction : plan.instructions) {
      if (instruction.op != RowOp::product) continue;
      for_each_view(instruction, [&](const RowView& view) {
        if (view.count().is_constant()) widest_vector_ = std::max(widest_vector_, view.count().value());
      });
    }
  }

  bool holds(const RowInstruction& instruction) const {
    if (is_transfer(instruction)) return false;
    const RowView& extent = is_product(instruction) ? instruction.operands[0] : extent_of(instruction);
    const auto axes = std::ranges::count_if(extent.shape(), [](const Dim& size) { return size != 1; });
    if (extent.count().is_constant()) return axes > 1 && extent.count().value() > widest_vector_;
    // In a body of one row, the batch is an axis of each value.
    return axes > (is_one_row_ ? 2 : 1);
  }

 private:
  bool is_one_row_;
  std::int64_t widest_vector_ = 64;
};

bool changes_at_each_step(const RowPlan& plan, const RowView& view) {
  return plan.buffer(view).storage == Storage::state || plan.buffer(view).storage == Storage::history;
}

/// The buffers that the recomputation needs, and that must therefore be filled before the steps.
std::vector<bool> inputs_of_recomputation(const RowPlan& plan) {
  std::vector<bool> needed(plan.buffers.size());
  for (auto instruction = plan.instructions.rbegin(); instruction != plan.instructions.rend(); ++instruction) {
    const bool is_temporary = plan.buffer(instruction->result).storage == Storage::chunk;
    if (instruction->phase != RowPhase::recompute && !(is_temporary && needed[index_of(instruction->result)])) continue;
    for (const RowView& operand : instruction->operands) needed[index_of(operand)] = true;
  }
  return needed;
}

/// A state is overwritten at each step, so its readers in the phase `after` get a copy from every step.
void keep_history(RowPlan& plan) {
  std::vector<int> history(plan.buffers.size(), -1);
  std::vector<RowInstruction> copies;
  const auto redirect = [&](RowView& view) {
    if (!changes_at_each_step(plan, view)) return;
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
    if (is_stepwise(instruction.phase)) continue;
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
  const auto is_state = [&](const RowView& view) { return changes_at_each_step(plan, view); };
  const MatrixWork matrix_work(plan);
  std::vector<bool> feeds_step = inputs_of_recomputation(plan);

  // Forwards: what depends on a state. A pinned instruction stays inside whether or not a state needs it.
  std::vector<bool> pinned(instructions.size());
  std::vector<bool> needs_state(instructions.size());
  std::vector<bool> holds_state(plan.buffers.size());
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    const RowInstruction& instruction = instructions[i];
    if (!runs_each_step(i) || is_transfer(instruction) || feeds_step[index_of(instruction.result)]) continue;
    const bool reads_state = std::ranges::any_of(
        instruction.operands, [&](const RowView& v) { return is_state(v) || holds_state[index_of(v)]; });
    pinned[i] =
        is_state(instruction.result) || matrix_work.holds(instruction) || (reads_state ? !passes.sink : !passes.hoist);
    needs_state[i] = reads_state || pinned[i];
    if (needs_state[i]) holds_state[index_of(instruction.result)] = true;
  }

  // Backwards: what feeds no pinned instruction sinks. Of the rest, what needs no state stays hoisted.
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

  const auto any_step_has = [&](const auto& holds) {
    return std::ranges::any_of(instructions, [&](const RowInstruction& i) { return is_stepwise(i.phase) && holds(i); });
  };
  plan.prefers_single_rows = !any_step_has(is_product) && any_step_has([&](const RowInstruction& i) {
    const Dim words = extent_of(i).count();
    return matrix_work.holds(i) && words.is_constant() && words.value() >= min_words_of_single_row;
  });
}

}  // namespace gyre
