#include "runtime/cpu/task.hpp"

#include <algorithm>
#include <functional>

#include "compile/flat/flat_program.hpp"

namespace gyre::cpu {
namespace {

bool is_released(const Expr& x) { return !made_by(x, op::constant) && !is_integer_scalar(x); }

/// Stands for a loop that runs together with an earlier one.
class DoneByEarlierTask : public Task {
 public:
  void run() override {}
};

std::unique_ptr<Task> make_task(const ScheduleItem& item, Context& context) {
  if (item.flat) return make_flat_task(item, context);
  if (item.rows) return make_row_task(*item.rows, context);
  return item.node->op == &op::loop ? make_loop_task(item, context) : make_node_task(item, context);
}

}  // namespace

float* Context::scratch_for(int part, std::int64_t floats) {
  if (std::ssize(scratch) <= part) scratch.resize(static_cast<std::size_t>(part) + 1);
  Tensor& memory = scratch[static_cast<std::size_t>(part)];
  if (memory.size() < floats) TensorStorage::resize(memory, float32, {&floats, 1});
  return elements<float>(memory);
}

PackedWeights& Context::packed(const ProductWeights& matrix, const ProductKernels& kernels) {
  const auto [entry, is_new] = weights.try_emplace(key_of(matrix, kernels), matrix, slots, kernels);
  const auto constant = packed_constants.find(entry->first);
  if (is_new && constant != packed_constants.end()) entry->second.adopt(constant->second);
  return entry->second;
}

ProfileEntry* Context::profile_entry(std::string_view layer, const std::string& op) {
  return profiles ? &profile.emplace_back(ProfileEntry{std::string(layer), op}) : nullptr;
}

bool is_repeatable(const ScheduleItem& item) {
  if (item.flat) return item.node == nullptr && !item.flat->batch.defined();
  if (item.node != nullptr) {
    const Node& node = *item.node;
    return node.op->evaluate != nullptr && !node.op->traits.updates_operand && node.sizes.empty() &&
           !node.types[0].array;
  }
  return item.rows && sizes_used(*item.rows).empty() &&
         std::ranges::all_of(item.rows->instructions, [](const RowInstruction& i) { return is_constant(i.weights); });
}

bool may_take(const ScheduleItem& item, const Expr& x) {
  const auto is_x = [&](const Expr& other) { return other.is(x); };
  return is_released(x) && std::ranges::any_of(item.last_uses, is_x) && std::ranges::count_if(item.reads, is_x) == 1;
}

TaskList::TaskList(const std::vector<ScheduleItem>& items, Context& context) : slots_(context.slots) {
  for (auto first = items.begin(), end = first; first != items.end(); first = end) {
    end = std::find_if_not(first + 1, items.end(), std::mem_fn(&ScheduleItem::is_beside_previous));
    for (auto item = first; item != end; ++item) {
      Entry& entry = entries_.emplace_back();
      if (item == first) {
        entry.task = end - first > 1 ? make_independent_loops({first, end}, context) : make_task(*first, context);
      } else {
        entry.task = std::make_unique<DoneByEarlierTask>();
      }
      for (const Expr& x : item->last_uses) {
        if (is_released(x)) entry.released.push_back(&slots_[x]);
      }
    }
  }
}

void TaskList::run_and_keep() {
  repeated_.clear();
  for (const Entry& entry : entries_) {
    entry.task->run();
    if (!entry.task->is_settled()) repeated_.push_back(entry.task.get());
  }
}

}  // namespace gyre::cpu
