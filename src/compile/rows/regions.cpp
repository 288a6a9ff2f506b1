// Fused regions. A region is a run of elementwise instructions and reductions with one extent, which generated code
// does in one pass, with its intermediate values in registers. The delta rule is two passes over its matrix:
//
//   S = a * S; r = column_sum(k * S)   |   u = b * (v - r)   |   S = S + k * u; y = column_sum(q * S)
//
// `order_for_fusion` is list scheduling. It adds ready instructions to the open region for as long as any fits, and
// then starts the next with the smallest, so that all the small work is done before each pass over a matrix.
// `mark_regions` runs after the passes that move buffers, and so checks each region's hazards on the final views.
#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "compile/rows/buffer_uses.hpp"
#include "compile/rows/row_passes.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

/// More would not fit in the registers, and gain nothing.
constexpr std::size_t max_region_instructions = 48;
constexpr int max_reductions_of_a_kind = 4;
/// Generated code has 32-bit displacements.
constexpr std::int64_t max_region_words = 1 << 24;

bool can_fuse(const RowPlan& plan, const RowInstruction& instruction, const Target& target) {
  if (is_product(instruction) || is_transfer(instruction) ||
      (instruction.op == RowOp::map && !target.fuses(instruction)))
    return false;
  // Over many rows, the kernel's sum in parts rounds less than adding each row in turn.
  if (instruction.op == RowOp::accumulate && instruction.phase != RowPhase::inside) return false;
  const auto is_small = [](const Dim& words) { return words.is_constant() && words.value() <= max_region_words; };
  bool fits = extent_of(instruction).count() != 0;
  for_each_view(instruction, [&](const RowView& view) {
    const Dim& size = plan.buffer(view).size;
    fits = fits && is_small(view.width) && is_small(view.line_stride) && (!size.is_constant() || is_small(size));
    for (const ViewAxis& axis : view.outer) fits = fits && is_small(axis.size) && is_small(axis.stride);
  });
  return fits;
}

bool is_region_of_its_own(const RowPlan& plan, const RowInstruction& product, const Target& target) {
  bool fits = product.op == RowOp::product && target.fuses(product);
  for_each_view(product, [&](const RowView& view) {
    fits = fits && plan.buffer(view).size.is_constant() && plan.buffer(view).size.value() <= max_region_words;
  });
  return fits;
}

/// Whether `later` needs more of `earlier` than the element that both are at, or destroys what `earlier` still needs.
bool must_wait_for(const RowInstruction& later, const RowInstruction& earlier) {
  const auto conflicts = [](const RowInstruction& writer, const RowInstruction& other) {
    bool found = false;
    for_each_view(other, [&](const RowView& view) {
      const bool is_reduced = is_reduction(writer) || (is_reduction(other) && &view == &other.result);
      found = found || (may_overlap(writer.result, view) && (is_reduced || !same_location(writer.result, view)));
    });
    return found;
  };
  return conflicts(earlier, later) || conflicts(later, earlier);
}

/// Nothing if that would leave most lanes of a vector idle.
std::optional<RowInstruction> refitted(const RowInstruction& instruction, const RowView& extent) {
  constexpr std::int64_t min_useful_width = 4;
  if (extent.width.value() < std::min(extent_of(instruction).width.value(), min_useful_width)) return std::nullopt;
  return with_extent(instruction, extent.shape());
}

/// The region that is being built.
class OpenRegion {
 public:
  const std::vector<RowInstruction>& instructions() const { return instructions_; }

  /// Adds a fusable instruction if it fits, with its extent or with the region's.
  bool add(const RowInstruction& instruction) {
    if (instructions_.size() == max_region_instructions) return false;
    if (instructions_.empty()) return add_to({}, instruction);
    const RowView& extent = extent_of(instructions_[0]);
    if (extent.count() != extent_of(instruction).count()) return false;
    const std::optional<RowInstruction> fitted = refitted(instruction, extent);
    if (fitted && extent.outer.size() >= extent_of(instruction).outer.size() && add_to(instructions_, *fitted))
      return true;
    std::vector<RowInstruction> others;
    for (const RowInstruction& other : instructions_) {
      std::optional<RowInstruction> changed = refitted(other, extent_of(instruction));
      if (!changed) return fitted && add_to(instructions_, *fitted);
      others.push_back(std::move(*changed));
    }
    return add_to(std::move(others), instruction);
  }

 private:
  bool add_to(std::vector<RowInstruction> others, const RowInstruction& instruction) {
    if (std::ranges::any_of(others, [&](const RowInstruction& other) { return must_wait_for(instruction, other); }))
      return false;
    others.push_back(instruction);
    const auto line_reductions = std::ranges::count_if(others, reduces_lines);
    const auto column_reductions = std::ranges::count_if(others, reduces_columns);
    if (std::max(line_reductions, column_reductions) > max_reductions_of_a_kind) return false;
    const Dim& height = extent_of(instruction).height;
    if (line_reductions > 0 && column_reductions > 0 &&
        (!height.is_constant() || height.value() > max_lines_of_both_reductions))
      return false;
    instructions_ = std::move(others);
    return true;
  }

  std::vector<RowInstruction> instructions_;
};

/// Orders the instructions of one phase. Each gets the number of its run as its region.
class FusionOrder {
 public:
  FusionOrder(const RowPlan& plan, std::span<const RowInstruction> instructions, const Target& target)
      : instructions_(instructions), waiting_(instructions.size()), followers_(instructions.size()) {
    std::unordered_map<int, std::vector<std::size_t>> users;
    for (std::size_t i = 0; i < instructions.size(); ++i) {
      is_fusable_.push_back(can_fuse(plan, instructions[i], target));
      std::set<std::size_t> earlier;
      for_each_view(instructions[i], [&](const RowView& view) {
        const Storage storage = plan.buffer(view).storage;
        if (storage == Storage::tensor_shared) return;
        earlier.insert(users[view.buffer].begin(), users[view.buffer].end());
        users[view.buffer].push_back(i);
      });
      for (const std::size_t other : earlier) {
        if (other == i || !depends_on(instructions[i], instructions[other])) continue;
        followers_[other].push_back(i);
        ++waiting_[i];
      }
      if (waiting_[i] == 0) ready_.insert(i);
    }
  }

  void append_to(std::vector<RowInstruction>& ordered) {
    const auto urgency = [&](std::size_t i) {
      const Dim words = extent_of(instructions_[i]).count();
      if (!is_fusable_[i]) return std::int64_t{-1};
      return words.is_constant() ? words.value() : std::numeric_limits<std::int64_t>::max();
    };
    while (!ready_.empty()) {
      const std::size_t first = std::ranges::min(ready_, {}, urgency);
      OpenRegion region;
      region.add(instructions_[first]);
      finish(first);
      for (auto next = ready_.begin(); is_fusable_[first] && next != ready_.end();) {
        if (is_fusable_[*next] && region.add(instructions_[*next])) {
          finish(*next);
          next = ready_.begin();
        } else {
          ++next;
        }
      }
      const auto number = static_cast<int>(ordered.size());
      for (const RowInstruction& instruction : region.instructions()) ordered.emplace_back(instruction).region = number;
    }
  }

 private:
  static bool depends_on(const RowInstruction& later, const RowInstruction& earlier) {
    const auto writes_to = [](const RowInstruction& writer, const RowInstruction& other) {
      bool found = false;
      for_each_view(other, [&](const RowView& view) { found = found || may_overlap(writer.result, view); });
      return found && writer.op != RowOp::store;
    };
    return writes_to(earlier, later) || writes_to(later, earlier);
  }

  void finish(std::size_t done) {
    ready_.erase(done);
    for (const std::size_t follower : followers_[done]) {
      if (--waiting_[follower] == 0) ready_.insert(follower);
    }
  }

  std::span<const RowInstruction> instructions_;
  std::vector<bool> is_fusable_;
  std::vector<std::size_t> waiting_;
  std::vector<std::vector<std::size_t>> followers_;
  std::set<std::size_t> ready_;
};

/// Whether an instruction is better done again wherever its result is needed than stored. That holds for one
/// multiplication of a matrix's size, unless it is the last to need a state, whose place it can take.
bool is_cheaper_than_memory(const RowPlan& plan, const BufferUses& uses, std::size_t position) {
  const RowInstruction& product = plan.instructions[position];
  const Dim words = product.result.count();
  if (product.op != RowOp::map || product.function != &op::multiply || words == product.result.width ||
      !plan.is_whole_temporary(product.result)) {
    return false;
  }
  int matrices = 0;
  for (const RowView& operand : product.operands) {
    const auto is_beside = [&](std::size_t i) { return plan.instructions[i].region == product.region; };
    const auto is_later = [&](std::size_t i) { return i > position && plan.instructions[i].phase == product.phase; };
    if (!uses.knows(operand)) return false;
    if (operand.count() != words) continue;
    ++matrices;
    if (std::ranges::any_of(uses.writers(operand), is_beside)) return false;
    if (plan.buffer(operand).storage == Storage::state && std::ranges::none_of(uses.readers(operand), is_later))
      return false;
  }
  return matrices < 2;
}

/// Scheduling as early as possible makes values wait in memory. This moves each load to the region that first needs it,
/// and repeats cheap instructions in each region that needs them.
void shorten_lifetimes(RowPlan& plan) {
  const BufferUses uses(plan);
  std::vector<RowInstruction>& all = plan.instructions;
  std::vector<std::vector<RowInstruction>> inserted(all.size() + 1);
  std::vector<bool> is_moved(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::vector<std::size_t>& readers = uses.readers(all[i].result);
    if (all[i].op == RowOp::load && !is_stepwise(all[i].phase)) {
      std::size_t to = i + 1;
      while (to < all.size() && all[to].phase == all[i].phase &&
             (readers.empty() || all[to].region != all[readers[0]].region))
        ++to;
      inserted[to].push_back(all[i]);
      is_moved[i] = true;
    } else if (is_cheaper_than_memory(plan, uses, i)) {
      std::optional<RowInstruction> again;
      for (const std::size_t reader : readers) {
        const auto is_overwritten = [&](const RowView& operand) {
          return std::ranges::any_of(uses.writers(operand), [&](std::size_t w) { return w > i && w < reader; });
        };
        if (all[reader].region == all[i].region || all[reader].phase != all[i].phase || is_product(all[reader]) ||
            is_transfer(all[reader]) || extent_of(all[reader]).count() != all[i].result.count() ||
            std::ranges::any_of(all[i].operands, is_overwritten)) {
          continue;
        }
        if (!again || again->region != all[reader].region) {
          again = all[i];
          again->region = all[reader].region;
          again->result.buffer = static_cast<int>(plan.buffers.size());
          plan.buffers.push_back(plan.buffer(all[i].result));
          inserted[reader].push_back(*again);
        }
        for (RowView& operand : all[reader].operands) {
          if (operand.buffer == all[i].result.buffer) operand.buffer = again->result.buffer;
        }
      }
    }
  }
  std::vector<RowInstruction> ordered;
  for (std::size_t i = 0; i <= all.size(); ++i) {
    ordered.insert(ordered.end(), inserted[i].begin(), inserted[i].end());
    if (i < all.size() && !is_moved[i]) ordered.push_back(std::move(all[i]));
  }
  all = std::move(ordered);
}

}  // namespace

void order_for_fusion(RowPlan& plan, const Target& target) {
  const std::vector<RowInstruction> all = std::exchange(plan.instructions, {});
  for (auto first = all.begin(); first != all.end();) {
    const auto end = std::find_if(first, all.end(), [&](const RowInstruction& i) { return i.phase != first->phase; });
    FusionOrder(plan, {first, end}, target).append_to(plan.instructions);
    first = end;
  }
  shorten_lifetimes(plan);
  drop_dead_instructions(plan);
}

void mark_regions(RowPlan& plan, const Target& target) {
  std::vector<RowInstruction>& all = plan.instructions;
  for (std::size_t first = 0, end = 0; first < all.size(); first = std::max(end, first + 1)) {
    OpenRegion region;
    for (end = first; end < all.size() && all[end].stage == all[first].stage; ++end) {
      if (!can_fuse(plan, all[end], target) || !region.add(all[end])) break;
    }
    all[first].region = is_region_of_its_own(plan, all[first], target) ? static_cast<int>(first) : -1;
    for (std::size_t i = first; i < end; ++i)
      (all[i] = region.instructions()[i - first]).region = static_cast<int>(first);
  }
  const BufferUses uses(plan);
  for (const RowInstruction& instruction : all) {
    const auto is_beside = [&](std::size_t i) { return all[i].region == instruction.region; };
    RowBuffer& buffer = plan.buffer(instruction.result);
    if (instruction.region >= 0 && buffer.storage == Storage::tile &&
        std::ranges::all_of(uses.writers(instruction.result),
                            [&](std::size_t i) { return is_beside(i) && !is_reduction(all[i]); }) &&
        std::ranges::all_of(uses.readers(instruction.result), is_beside)) {
      buffer.storage = Storage::registers;
    }
  }
}

}  // namespace gyre
