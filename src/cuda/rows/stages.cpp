// Rewrites a row program into stages for a GPU:
//
// 1. `expand` adds copies where cuBLAS or a sum cannot read an operand as it lies, and splits off a product's addend.
// 2. Loads and stores that would not change the layout are dropped, and their buffers alias the tensor.
// 3. `order` and `advance_products` reorder the instructions, so that fewer kernels are launched.
// 4. Neighbouring instructions other than products and sums over rows are joined into one kernel.
// 5. `classify_buffers` finds the buffers that one kernel alone uses, which need no global memory.
#include "cuda/rows/stages.hpp"

#include <algorithm>
#include <utility>

#include "core/graph/op.hpp"

namespace gyre::cuda {
namespace {

using Role = Buffer::Role;

bool is_sum(const RowInstruction& instruction) {
  return instruction.op == RowOp::accumulate || instruction.op == RowOp::accumulate_outer;
}

struct Uses {
  int writers = 0;
  int writers_inside = 0;
  bool is_read_outside_kernels = false;
};

class Stager {
 public:
  Stager(const RowPlan& plan, bool persistent) : plan_(plan), persistent_(persistent) {
    staged_.plan = &plan;
    if (plan.loop != nullptr) staged_.lengths = loop_of(*plan.loop).lengths;
    for (const RowBuffer& buffer : plan.buffers) {
      const Role role = buffer.storage == Storage::state           ? Role::state
                        : buffer.storage == Storage::accumulator   ? Role::accumulator
                        : buffer.storage == Storage::tensor_shared ? Role::shared
                                                                   : Role::rows;
      staged_.buffers.push_back({role, buffer.size, buffer.tensor, 0, role == Role::shared ? Dim(0) : buffer.size});
    }
  }

  StagedRows stage() {
    for (const RowInstruction& instruction : plan_.instructions) expand(instruction);
    count_uses();
    std::erase_if(instructions_, [&](const RowInstruction& i) { return i.op == RowOp::load && read_in_place(i); });
    std::erase_if(instructions_, [&](const RowInstruction& i) { return i.op == RowOp::store && write_in_place(i); });
    order();
    advance_products();
    for (const RowInstruction& instruction : instructions_) {
      const Stage::Kind kind = kind_of(instruction);
      std::vector<Stage>& stages = staged_.stages;
      const bool joins = !stages.empty() && kind == Stage::Kind::kernel && stages.back().kind == kind &&
                         stages.back().phase == instruction.phase &&
                         (is_resident(instruction) || stages.back().instructions.size() < max_kernel_instructions);
      if (!joins) stages.push_back({kind, instruction.phase});
      stages.back().instructions.push_back(instruction);
    }
    classify_buffers();
    return std::move(staged_);
  }

 private:
  bool is_ragged() const { return staged_.lengths.defined(); }

  bool is_resident(const RowInstruction& instruction) const {
    return persistent_ && instruction.phase == RowPhase::inside;
  }

  Stage::Kind kind_of(const RowInstruction& instruction) const {
    if (instruction.op == RowOp::accumulate) return Stage::Kind::sum;
    if (instruction.op == RowOp::accumulate_outer) return Stage::Kind::outer_sum;
    return instruction.op == RowOp::product && !is_resident(instruction) ? Stage::Kind::product : Stage::Kind::kernel;
  }

  RowView new_buffer(const RowView& like, Role role = Role::rows) {
    staged_.buffers.push_back({role, like.count(), {}, 0, like.count()});
    return RowView::of(contiguous(static_cast<int>(staged_.buffers.size()) - 1, like.shape()));
  }

  RowView copied(const RowView& view, RowPhase phase, Role role = Role::rows) {
    instructions_.push_back({.op = RowOp::copy, .result = new_buffer(view, role), .operands = {view}, .phase = phase});
    return instructions_.back().result;
  }

  /// Whether the lines of all rows are evenly spaced, as cuBLAS needs them.
  bool is_evenly_strided(const RowView& view) const {
    return view.height == 1 || staged_.buffer(view).size == view.height * view.line_stride;
  }

  void expand(RowInstruction instruction) {
    if (instruction.phase == RowPhase::setup) instruction.phase = RowPhase::before;
    if (is_product(instruction) && !instruction.result.outer.empty()) return expand_heads(instruction);
    if (instruction.op == RowOp::product) return expand_product(std::move(instruction));
    if (is_sum(instruction)) {
      for (RowView& view : instruction.operands) {
        const bool fits = instruction.op == RowOp::accumulate ? view.is_contiguous() : is_evenly_strided(view);
        if (!fits || staged_.buffer(view).role != Role::rows) view = copied(view, instruction.phase);
      }
      if (instruction.phase == RowPhase::inside) instruction.phase = RowPhase::after;
    }
    instructions_.push_back(std::move(instruction));
  }

  /// A product with weights for each head becomes one for each.
  void expand_heads(const RowInstruction& product) {
    for (std::int64_t head = 0; head < product.result.outer[0].size.value(); ++head) {
      RowInstruction one = product;
      for_each_view(one, [&](RowView& view) {
        view.offset = view.offset + head * view.outer[0].stride;
        view.outer.clear();
      });
      for (ProductWeights::Piece& piece : one.weights.pieces)
        piece.offset = piece.offset + head * piece.depth * piece.columns;
      one.weights.matrices = 1;
      expand(std::move(one));
    }
  }

  void expand_product(RowInstruction product) {
    const RowPhase phase = product.phase;
    RowView& operand = product.operands[0];
    if (is_resident(product)) {
      operand = copied(operand, phase, Role::sent);
    } else if (!is_evenly_strided(operand) || staged_.buffer(operand).role == Role::shared) {
      operand = copied(operand, phase);
    }
    // A product knows nothing of finished rows, whose state it must not write.
    const bool is_direct = !is_resident(product) && product.operands.size() == 1 && is_evenly_strided(product.result) &&
                           (!is_ragged() || phase != RowPhase::inside);
    if (is_direct) return instructions_.push_back(std::move(product));
    RowInstruction rest{.op = RowOp::copy, .result = product.result, .operands = product.operands, .phase = phase};
    rest.operands[0] = product.result = new_buffer(product.result, is_resident(product) ? Role::received : Role::rows);
    if (rest.operands.size() == 2) {
      rest.op = RowOp::map;
      rest.function = &op::add;
    }
    product.operands.resize(1);
    instructions_.push_back(std::move(product));
    instructions_.push_back(std::move(rest));
  }

  Uses& uses(const RowView& view) { return uses_[static_cast<std::size_t>(view.buffer)]; }

  void count_uses() {
    uses_.resize(staged_.buffers.size());
    for (const RowInstruction& instruction : instructions_) {
      if (instruction.op == RowOp::store) continue;
      ++uses(instruction.result).writers;
      if (instruction.phase == RowPhase::inside) ++uses(instruction.result).writers_inside;
      if (kind_of(instruction) == Stage::Kind::kernel) continue;
      for (const RowView& view : instruction.operands) uses(view).is_read_outside_kernels = true;
    }
  }

  /// Whether a load or a store moves a whole buffer, each row of which lies in the tensor as it does in the buffer.
  bool keeps_layout(const RowInstruction& instruction) const {
    const RowView& view = instruction.result;
    const Transfer& transfer = instruction.transfer;
    const Buffer& buffer = staged_.buffer(view);
    return transfer.tensor.dtype() != boolean && !transfer.initial.defined() && !buffer.tensor.defined() &&
           view.height * view.width == buffer.size && (view.width == 1 || transfer.column_stride == 1) &&
           (view.height == 1 || transfer.line_stride == view.width);
  }

  bool is_dense(const RowInstruction& instruction) const {
    const Dim& size = staged_.buffer(instruction.result).size;
    return (plan_.rows == 1 || instruction.transfer.row_stride == size) &&
           instruction.transfer.step_stride == plan_.rows * size;
  }

  void alias(const RowInstruction& instruction) {
    Buffer& buffer = staged_.buffer(instruction.result);
    buffer.role = Role::rows;
    buffer.tensor = instruction.transfer.tensor;
    buffer.step_stride = instruction.transfer.step_stride;
    if (plan_.rows != 1) buffer.row_stride = instruction.transfer.row_stride;
  }

  bool read_in_place(const RowInstruction& load) {
    if (!keeps_layout(load) || uses(load.result).writers != 1) return false;
    // What only row loops pass on has zeros in its padding; anything else may have NaN there.
    const bool suits_products = is_dense(load) && (!is_ragged() || load.transfer.is_private);
    if (!suits_products && uses(load.result).is_read_outside_kernels) return false;
    alias(load);
    return true;
  }

  bool write_in_place(const RowInstruction& store) {
    if (store.phase != RowPhase::after || !keeps_layout(store) || !is_dense(store) ||
        staged_.buffer(store.result).role != Role::rows)
      return false;
    alias(store);
    staged_.buffer(store.result).needs_zeros = is_ragged();
    return true;
  }

  /// Stores join the kernel that computes their values. Loads and sums gather, so as not to split kernels.
  void order() {
    for (RowInstruction& store : instructions_) {
      const Uses& source = uses(store.result);
      if (store.op == RowOp::store && store.phase == RowPhase::after && source.writers > 0 &&
          source.writers == source.writers_inside)
        store.phase = RowPhase::inside;
    }
    std::ranges::stable_sort(instructions_, {}, [](const RowInstruction& i) {
      const bool leads = i.op == RowOp::load && i.phase == RowPhase::after;
      return std::pair(i.phase, leads ? 0 : is_sum(i) ? 2 : 1);
    });
  }

  /// A product that needs nothing of the kernel before it goes first, so that this kernel joins the next.
  void advance_products() {
    auto first = instructions_.begin();
    for (auto at = instructions_.begin(); at != instructions_.end(); ++at) {
      if (first->phase != at->phase) first = at;
      if (kind_of(*at) == Stage::Kind::kernel) continue;
      const auto is_in_the_way = [&](const RowInstruction& i) {
        return i.result.buffer == at->operands[0].buffer || i.result.buffer == at->result.buffer ||
               std::ranges::count(i.operands, at->result.buffer, &RowView::buffer) > 0;
      };
      if (at->op == RowOp::product && std::none_of(first, at, is_in_the_way)) {
        std::rotate(first++, at, at + 1);
      } else {
        first = at + 1;
      }
    }
  }

  void classify_buffers() {
    std::vector<const Stage*> last_user(staged_.buffers.size());
    for (const Stage& stage : staged_.stages) {
      const bool is_kernel = stage.kind == Stage::Kind::kernel;
      const auto note = [&](const RowView& view) {
        Buffer& buffer = staged_.buffer(view);
        const Stage* earlier = std::exchange(last_user[static_cast<std::size_t>(view.buffer)], &stage);
        if (buffer.tensor.defined() || buffer.role == Role::state || buffer.role == Role::accumulator) return;
        buffer.is_local = is_kernel && (earlier == nullptr || (earlier == &stage && buffer.is_local));
        if (plan_.loop != nullptr && stage.phase != RowPhase::inside) buffer.step_stride = plan_.rows * buffer.size;
      };
      for (const RowInstruction& instruction : stage.instructions) {
        note(instruction.result);
        for (const RowView& view : instruction.operands) {
          note(view);
          if (!is_kernel && is_ragged() && staged_.buffer(view).role == Role::rows)
            staged_.buffer(view).needs_zeros = true;
        }
      }
    }
  }

  const RowPlan& plan_;
  bool persistent_;
  StagedRows staged_;
  std::vector<RowInstruction> instructions_;
  std::vector<Uses> uses_;
};

}  // namespace

StagedRows stage_rows(const RowPlan& plan, bool persistent) { return Stager(plan, persistent).stage(); }

}  // namespace gyre::cuda
