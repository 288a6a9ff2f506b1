// Three passes that cut the memory traffic of a row program, in the order in which they run.
//
// `combine_instructions` is a peephole pass. It joins an instruction to its only reader, if one kernel can do both:
//
//   t = a * b; y = t + c    ->    y = multiply+add(a, b, c)
//
// `elide_copies` computes a value straight into the concatenation, tensor or state that it would be copied to:
//
//   t = tanh(z); h = copy(t)    ->    h = tanh(z)
//
// `assign_stages` cuts the instructions into stages, at each new phase and around each large product. A buffer that one
// stage alone uses need hold only a tile of rows, and not a whole chunk.
#include <algorithm>

#include "compile/rows/row_passes.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

/// The instructions that write and read each buffer, in order.
struct BufferUses {
  explicit BufferUses(const RowPlan& plan) : writers_(plan.buffers.size()), readers_(plan.buffers.size()) {
    for (std::size_t i = 0; i < plan.instructions.size(); ++i) {
      const RowInstruction& instruction = plan.instructions[i];
      if (instruction.op != RowOp::store) writers_[index(instruction.result)].push_back(i);
      for (const RowView& view : views_read(instruction)) readers_[index(view)].push_back(i);
    }
  }

  const std::vector<std::size_t>& writers(const RowView& view) const { return writers_[index(view)]; }
  const std::vector<std::size_t>& readers(const RowView& view) const { return readers_[index(view)]; }

 private:
  static std::size_t index(const RowView& view) { return static_cast<std::size_t>(view.buffer); }

  std::vector<std::vector<std::size_t>> writers_;
  std::vector<std::vector<std::size_t>> readers_;
};

bool same_extent(const RowView& a, const RowView& b) { return a.height == b.height && a.width == b.width; }

bool same_location(const RowView& a, const RowView& b) {
  return a.buffer == b.buffer && a.offset == b.offset && same_extent(a, b) &&
         (a.height == 1 || a.line_stride == b.line_stride);
}

bool is_contiguous(const RowView& view) { return view.height == 1 || view.line_stride == view.width; }

bool is_whole_temporary(const RowPlan& plan, const RowView& view) {
  return plan.buffer(view).storage == Storage::chunk && view.height * view.width == plan.buffer(view).size;
}

void erase_marked(RowPlan& plan, const std::vector<bool>& marked) {
  std::size_t next = 0;
  std::erase_if(plan.instructions, [&](const RowInstruction&) { return marked[next++]; });
}

void drop_dead_instructions(RowPlan& plan) {
  std::vector<bool> read(plan.buffers.size());
  std::vector<bool> dead(plan.instructions.size());
  for (std::size_t i = plan.instructions.size(); i-- > 0;) {
    const RowInstruction& instruction = plan.instructions[i];
    dead[i] = instruction.op != RowOp::store && plan.buffer(instruction.result).storage == Storage::chunk &&
              !read[static_cast<std::size_t>(instruction.result.buffer)];
    if (dead[i]) continue;
    for (const RowView& view : views_read(instruction)) read[static_cast<std::size_t>(view.buffer)] = true;
  }
  erase_marked(plan, dead);
}

bool is_map(const RowInstruction& instruction, const Op& function) {
  return instruction.op == RowOp::map && instruction.function == &function && instruction.first_function == nullptr;
}

/// The pairs that cells and their gradients are mostly made of.
bool can_pair(const RowInstruction& first, const RowInstruction& second) {
  if (is_map(first, op::multiply)) {
    return is_map(second, op::add) || is_map(second, op::multiply) || is_map(second, op::tanh_slope) ||
           is_map(second, op::sigmoid_slope);
  }
  if (is_map(first, op::add)) return is_map(second, op::sigmoid) || is_map(second, op::tanh) || is_map(second, op::add);
  return is_map(first, op::subtract) && is_map(second, op::exp);
}

/// Makes `user` do the work of `source`, which gives its operand at `position`, if one kernel can do both.
bool absorb(RowInstruction& user, std::size_t position, const RowInstruction& source) {
  const bool commutes = is_map(user, op::add) || is_map(user, op::multiply);
  if (user.op == RowOp::map && same_extent(source.result, user.result) && (position == 0 || commutes)) {
    const bool adds_to_product = is_map(user, op::add) && source.op == RowOp::product && source.operands.size() == 1 &&
                                 user.operands[1 - position].width == user.result.width;
    if (!adds_to_product && !can_pair(source, user)) return false;
    user.operands.erase(user.operands.begin() + static_cast<std::ptrdiff_t>(position));
    user.operands.insert(user.operands.begin(), source.operands.begin(), source.operands.end());
    user.op = source.op;
    user.weights = source.weights;
    user.first_function = source.function;
    return true;
  }
  if (!is_map(source, op::multiply) || user.operands.size() != 1) return false;
  const bool is_first_whole = same_extent(source.operands[0], source.result);
  const RowView& whole = source.operands[is_first_whole ? 0 : 1];
  const RowView& factor = source.operands[is_first_whole ? 1 : 0];
  const bool fits = (user.op == RowOp::accumulate && same_extent(factor, whole)) ||
                    (user.op == RowOp::line_sum && factor.width == whole.width) ||
                    (user.op == RowOp::column_sum && factor.width == 1);
  if (!fits || !same_extent(whole, source.result)) return false;
  user.operands = {whole, factor};
  return true;
}

/// Whether the one instruction that computes a state's next value may write it over the old one.
bool can_update_in_place(const RowPlan& plan, const BufferUses& uses, const RowInstruction& move) {
  const RowView& next = move.operands[0];
  if (uses.writers(next).size() != 1) return false;
  const std::size_t position = uses.writers(next)[0];
  const RowInstruction& writer = plan.instructions[position];
  const auto is_inside = [&](std::size_t i) { return plan.instructions[i].phase == RowPhase::inside; };
  if (!is_inside(position) || !std::ranges::all_of(uses.readers(next), is_inside)) return false;
  if (std::ranges::any_of(uses.readers(move.result), [&](std::size_t i) { return i > position && is_inside(i); }))
    return false;
  const bool elementwise = writer.op == RowOp::map;
  return std::ranges::all_of(writer.operands, [&](const RowView& operand) {
    return operand.buffer != move.result.buffer ||
           (elementwise && same_location(operand, move.result) && same_extent(operand, writer.result));
  });
}

bool can_elide(const RowPlan& plan, const BufferUses& uses, const RowInstruction& copy) {
  if (copy.op != RowOp::copy) return false;
  const RowView& from = copy.operands[0];
  if (!is_whole_temporary(plan, from) || !same_extent(from, copy.result) || !is_contiguous(copy.result)) return false;
  return plan.buffer(copy.result).storage != Storage::state || can_update_in_place(plan, uses, copy);
}

}  // namespace

void combine_instructions(RowPlan& plan) {
  drop_dead_instructions(plan);
  const BufferUses uses(plan);
  std::vector<bool> absorbed(plan.instructions.size());
  for (RowInstruction& user : plan.instructions) {
    for (std::size_t position = user.operands.size(); position-- > 0;) {
      const RowView operand = user.operands[position];
      if (!is_whole_temporary(plan, operand) || uses.readers(operand).size() != 1 || uses.writers(operand).size() != 1)
        continue;
      const std::size_t source = uses.writers(operand)[0];
      if (plan.instructions[source].phase == user.phase && same_location(plan.instructions[source].result, operand) &&
          absorb(user, position, plan.instructions[source])) {
        absorbed[source] = true;
        break;
      }
    }
  }
  erase_marked(plan, absorbed);
}

void elide_copies(RowPlan& plan) {
  BufferUses uses(plan);
  for (std::size_t i = 0; i < plan.instructions.size();) {
    if (!can_elide(plan, uses, plan.instructions[i])) {
      ++i;
      continue;
    }
    const int from = plan.instructions[i].operands[0].buffer;
    const RowView to = plan.instructions[i].result;
    plan.instructions.erase(plan.instructions.begin() + static_cast<std::ptrdiff_t>(i));
    const auto move = [&](RowView& view) {
      if (view.buffer != from) return;
      view.buffer = to.buffer;
      view.offset = view.offset + to.offset;
    };
    for (RowInstruction& instruction : plan.instructions) {
      move(instruction.result);
      std::ranges::for_each(instruction.operands, move);
    }
    uses = BufferUses(plan);
  }
}

void assign_stages(RowPlan& plan) {
  // A product wants many rows at once, and the work between products few enough to stay in L1.
  const auto stands_alone = [&](const RowInstruction& instruction) {
    const bool is_product = instruction.op == RowOp::product || instruction.op == RowOp::accumulate_outer;
    return is_product && instruction.phase != RowPhase::inside && (plan.loop != nullptr || plan.rows != 1);
  };
  std::vector<int> stage_of(plan.buffers.size(), -1);
  std::vector<bool> crosses(plan.buffers.size());
  const RowInstruction* previous = nullptr;
  for (RowInstruction& instruction : plan.instructions) {
    if (previous != nullptr) {
      const bool joins = previous->phase == instruction.phase && !stands_alone(*previous) && !stands_alone(instruction);
      instruction.stage = previous->stage + (joins ? 0 : 1);
    }
    const auto note = [&](const RowView& view) {
      const auto buffer = static_cast<std::size_t>(view.buffer);
      if (stage_of[buffer] >= 0 && stage_of[buffer] != instruction.stage) crosses[buffer] = true;
      stage_of[buffer] = instruction.stage;
    };
    note(instruction.result);
    std::ranges::for_each(instruction.operands, note);
    previous = &instruction;
  }
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    if (stage_of[i] < 0 && plan.buffers[i].storage != Storage::accumulator) plan.buffers[i] = {};
    if (plan.buffers[i].storage == Storage::chunk && !crosses[i]) plan.buffers[i].storage = Storage::tile;
  }
}

}  // namespace gyre
