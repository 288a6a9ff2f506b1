// Passes that cut the memory traffic of a row program, in the order in which they run.
//
// `combine_instructions` drops dead instructions, and has a product start from what is added to it.
//
// `elide_copies` computes a value straight into the concatenation, tensor or state that it would be copied to:
//
//   t = tanh(z); h = copy(t)    ->    h = tanh(z)
//
// `reuse_states` also puts the values on the way from one state to the next in its place, so that a matrix takes up the
// cache once:
//
//   t = a * S; S = t + u    ->    S = a * S; S = S + u
//
// `assign_stages` cuts the instructions into stages, at each new phase and around each large product. A buffer that one
// stage alone uses need hold only a tile of rows, and not a whole chunk.
#include <algorithm>

#include "compile/rows/buffer_uses.hpp"
#include "compile/rows/row_passes.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

void erase_marked(RowPlan& plan, const std::vector<bool>& marked) {
  std::size_t next = 0;
  std::erase_if(plan.instructions, [&](const RowInstruction&) { return marked[next++]; });
}

/// Whether `value` may be computed straight into the state `target`, which the instruction at `until` overwrites
/// anyway.
bool can_overwrite(const RowPlan& plan, const BufferUses& uses, const RowView& value, const RowView& target,
                   std::size_t until) {
  if (uses.writers(value).size() != 1) return false;
  const std::size_t position = uses.writers(value)[0];
  const RowInstruction& writer = plan.instructions[position];
  const auto is_in_phase = [&](std::size_t i) { return plan.instructions[i].phase == plan.instructions[until].phase; };
  const auto needs_old_state = [&](std::size_t i) { return i > position && i <= until; };
  if (!is_in_phase(position) || !std::ranges::all_of(uses.readers(value), is_in_phase) ||
      std::ranges::any_of(uses.readers(target), needs_old_state)) {
    return false;
  }
  RowView in_place = writer.result;
  in_place.buffer = target.buffer;
  in_place.offset = in_place.offset + target.offset;
  return std::ranges::all_of(writer.operands, [&](const RowView& operand) {
    return operand.buffer != target.buffer || (writer.op == RowOp::map && same_location(operand, in_place));
  });
}

bool can_elide(const RowPlan& plan, const BufferUses& uses, std::size_t position) {
  const RowInstruction& copy = plan.instructions[position];
  if (copy.op != RowOp::copy) return false;
  const RowView& from = copy.operands[0];
  if (!plan.is_whole_temporary(from) || from.shape() != copy.result.shape() || !copy.result.is_contiguous())
    return false;
  const Storage storage = plan.buffer(copy.result).storage;
  const auto is_in_phase = [&](std::size_t i) { return plan.instructions[i].phase == copy.phase; };
  if (storage == Storage::history) return std::ranges::all_of(uses.writers(from), is_in_phase);
  return storage != Storage::state || can_overwrite(plan, uses, from, copy.result, position);
}

void move_buffer(RowPlan& plan, int from, const RowView& to) {
  for (RowInstruction& instruction : plan.instructions) {
    for_each_view(instruction, [&](RowView& view) {
      if (view.buffer != from) return;
      view.buffer = to.buffer;
      view.offset = view.offset + to.offset;
    });
  }
}

/// An operand of the map at `position`, which writes a state, that could lie in that state too.
std::optional<RowView> operand_to_reuse(const RowPlan& plan, const BufferUses& uses, std::size_t position) {
  const RowInstruction& map = plan.instructions[position];
  if (map.op != RowOp::map || plan.buffer(map.result).storage != Storage::state) return std::nullopt;
  std::optional<RowView> earliest;
  for (const RowView& operand : map.operands) {
    const auto is_aligned = [&](const RowView& other) {
      return other.buffer != operand.buffer || same_location(other, operand);
    };
    if (!plan.is_whole_temporary(operand) || operand.shape() != map.result.shape() ||
        uses.readers(operand).back() != position || !std::ranges::all_of(map.operands, is_aligned) ||
        !can_overwrite(plan, uses, operand, map.result, position)) {
      continue;
    }
    if (!earliest || uses.writers(operand)[0] < uses.writers(*earliest)[0]) earliest = operand;
  }
  return earliest;
}

}  // namespace

void drop_dead_instructions(RowPlan& plan) {
  std::vector<bool> read(plan.buffers.size());
  std::vector<bool> dead(plan.instructions.size());
  for (std::size_t i = plan.instructions.size(); i-- > 0;) {
    const RowInstruction& instruction = plan.instructions[i];
    const Storage storage = plan.buffer(instruction.result).storage;
    dead[i] = instruction.op != RowOp::store && (storage == Storage::chunk || storage == Storage::history) &&
              !read[static_cast<std::size_t>(instruction.result.buffer)];
    if (dead[i]) continue;
    for (const RowView& view : views_read(instruction)) read[static_cast<std::size_t>(view.buffer)] = true;
  }
  erase_marked(plan, dead);
}

void combine_instructions(RowPlan& plan) {
  drop_dead_instructions(plan);
  const BufferUses uses(plan);
  std::vector<bool> absorbed(plan.instructions.size());
  for (RowInstruction& sum : plan.instructions) {
    for (std::size_t position = 2; sum.op == RowOp::map && sum.function == &op::add && position-- > 0;) {
      const RowView term = sum.operands[position];
      if (!plan.is_whole_temporary(term) || uses.readers(term).size() != 1 || uses.writers(term).size() != 1) continue;
      const std::size_t source = uses.writers(term)[0];
      const RowInstruction& product = plan.instructions[source];
      if (product.op != RowOp::product || product.operands.size() != 1 || product.phase != sum.phase) continue;
      const std::optional<RowInstruction> fitted = with_extent(sum, product.result.shape());
      if (!fitted || !same_location(fitted->operands[position], product.result) ||
          fitted->operands[1 - position].width != product.result.width) {
        continue;
      }
      sum = product;
      sum.result = fitted->result;
      sum.operands.push_back(fitted->operands[1 - position]);
      absorbed[source] = true;
    }
  }
  erase_marked(plan, absorbed);
}

void elide_copies(RowPlan& plan) {
  BufferUses uses(plan);
  for (std::size_t i = 0; i < plan.instructions.size();) {
    if (!can_elide(plan, uses, i)) {
      ++i;
      continue;
    }
    const RowInstruction copy = plan.instructions[i];
    plan.instructions.erase(plan.instructions.begin() + static_cast<std::ptrdiff_t>(i));
    move_buffer(plan, copy.operands[0].buffer, copy.result);
    uses = BufferUses(plan);
  }
}

void reuse_states(RowPlan& plan) {
  BufferUses uses(plan);
  for (std::size_t i = plan.instructions.size(); i-- > 0;) {
    if (const std::optional<RowView> operand = operand_to_reuse(plan, uses, i)) {
      move_buffer(plan, operand->buffer, RowView(plan.instructions[i].result));
      uses = BufferUses(plan);
    }
  }
}

void mark_transfers_in_place(RowPlan& plan) {
  const BufferUses uses(plan);
  std::vector<bool> is_taken(plan.buffers.size());
  for (RowInstruction& instruction : plan.instructions) {
    Transfer& transfer = instruction.transfer;
    const RowView& view = instruction.result;
    RowBuffer& buffer = plan.buffer(view);
    // A tile's buffer would have to grow to a chunk's, which pays only where the tensor's layout is sure to fit.
    const bool has_chunk = buffer.storage == Storage::chunk || (buffer.storage == Storage::tile && transfer.is_private);
    if (!is_transfer(instruction) || !has_chunk || transfer.step_stride == 0 || transfer.tensor.dtype() == boolean ||
        view.width != buffer.size || transfer.column_stride != 1 || is_taken[view.buffer] ||
        (instruction.op == RowOp::load && uses.writers(view).size() != 1)) {
      continue;
    }
    is_taken[view.buffer] = transfer.may_be_in_place = true;
    buffer.storage = Storage::chunk;
  }
}

void borrow_results(RowPlan& plan) {
  if (plan.loop != nullptr) return;
  const BufferUses uses(plan);
  std::vector<bool> is_lent(plan.buffers.size());
  for (const RowInstruction& first : plan.instructions) {
    const RowView temporary = first.result;
    if (plan.buffer(temporary).storage != Storage::chunk || uses.readers(temporary).empty()) continue;
    const std::size_t last = std::max(uses.readers(temporary).back(), uses.writers(temporary).back());
    for (std::size_t i = region_end(plan, last); i < plan.instructions.size(); ++i) {
      const RowView& result = plan.instructions[i].result;
      if (plan.buffer(result).storage != Storage::tensor_rows || is_lent[result.buffer] ||
          plan.buffer(result).size != plan.buffer(temporary).size || uses.writers(result).empty() ||
          uses.writers(result)[0] != i)
        continue;
      is_lent[result.buffer] = true;
      plan.buffer(temporary) = plan.buffer(result);
      is_lent[temporary.buffer] = true;
      break;
    }
  }
}

void assign_stages(RowPlan& plan) {
  // A product wants many rows at once, and the work between products few enough to stay in L1.
  const auto stands_alone = [&](const RowInstruction& instruction) {
    return is_product(instruction) && instruction.phase != RowPhase::inside && (plan.loop != nullptr || plan.rows != 1);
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
    for_each_view(instruction, note);
    previous = &instruction;
  }
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    if (stage_of[i] < 0 && plan.buffers[i].storage != Storage::accumulator) plan.buffers[i] = {};
    if (plan.buffers[i].storage == Storage::chunk && !crosses[i]) plan.buffers[i].storage = Storage::tile;
  }
}

}  // namespace gyre
