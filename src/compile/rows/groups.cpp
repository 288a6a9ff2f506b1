// Splits a row's recurrence into groups that never read one another's values: its heads, or blocks of its channels. A
// group's state then stays in L1 for a whole chunk of steps, and one long row can use several threads.
//
// Independence is proved on the views, so it does not matter how the cell was spelled. Each stepwise instruction is cut
// into equal parts along one of its axes. Each buffer that the steps write is dealt out to the groups in runs of one
// length, its group stride, and each part of an instruction must touch only the runs of its own group:
//
//   S [4 heads, 32, 32]         0 | 1 | 2 | 3            runs of 1024 words
//   S [16 lines, 64 channels]   0 | 1 | 0 | 1 | ...      runs of 32 words
#include <algorithm>
#include <utility>

#include "compile/rows/row_passes.hpp"

namespace gyre {
namespace {

/// The least work for a group in the largest instruction, so that the calls cost little beside it: in words, or for a
/// product in eighths of its weights.
constexpr std::int64_t min_group_work = 512;
constexpr std::int64_t max_groups = 64;
/// A few vectors, and whole cache lines.
constexpr std::int64_t channel_block = 32;

bool has_constant_views(const RowInstruction& instruction) {
  bool is_constant = true;
  for_each_view(instruction, [&](const RowView& view) {
    is_constant = is_constant && view.offset.is_constant() && view.count().is_constant() && view.count() != 0;
    for (const ViewAxis& axis : view.strided().axes) is_constant = is_constant && axis.stride.is_constant();
  });
  return is_constant;
}

std::int64_t work_of(const RowInstruction& instruction) {
  const std::int64_t words = extent_of(instruction).count().value();
  return instruction.op == RowOp::product ? words * instruction.operands[0].width.value() / 8 : words;
}

/// Whether the view lies within the runs of the first group.
bool is_within_first_group(const RowView& view, std::int64_t groups) {
  const std::int64_t period = view.group_stride * groups;
  if (period == 0) return false;
  std::int64_t last = view.offset.value() % period;
  for (const ViewAxis& axis : view.strided().axes) last += (axis.size.value() - 1) * (axis.stride.value() % period);
  return last < view.group_stride;
}

class GroupSplitter {
 public:
  GroupSplitter(const RowPlan& plan, std::vector<std::size_t> stepwise, std::int64_t groups)
      : plan_(plan), pending_(std::move(stepwise)), groups_(groups), strides_(plan.buffers.size()) {
    std::vector<bool> is_written(plan.buffers.size());
    for (const std::size_t i : pending_) is_written[plan.instructions[i].result.buffer] = true;
    is_dealt_out_.resize(plan.buffers.size());
    for (const std::size_t i : pending_) {
      for (const RowView& view : views_read(plan.instructions[i])) is_dealt_out_[view.buffer] = is_written[view.buffer];
    }
  }

  /// The instructions for the first group, given the axis of one of them.
  std::optional<std::vector<std::pair<std::size_t, RowInstruction>>> split(std::size_t first, std::size_t axis) {
    if (!accept(first, part_of(plan_.instructions[first], axis))) return std::nullopt;
    while (!pending_.empty()) {
      // One that shares a buffer with those before it has no choice, and so goes first.
      const auto bound =
          std::ranges::find_if(pending_, [&](std::size_t i) { return known_stride(plan_.instructions[i]) > 0; });
      if (!split_somehow(bound == pending_.end() ? pending_[0] : *bound)) return std::nullopt;
    }
    return std::move(parts_);
  }

 private:
  std::int64_t known_stride(const RowInstruction& instruction) const {
    std::int64_t stride = 0;
    for_each_view(instruction, [&](const RowView& view) { stride = std::max(stride, strides_[view.buffer]); });
    return stride;
  }

  bool split_somehow(std::size_t position) {
    const RowInstruction& whole = plan_.instructions[position];
    for (std::size_t axis = 0; axis < whole.result.outer.size() + 2; ++axis) {
      if (accept(position, part_of(whole, axis))) return true;
    }
    // A flat state, or several gates side by side, may hold many runs of each group.
    const std::int64_t period = known_stride(whole) * groups_;
    const std::int64_t words = extent_of(whole).count().value();
    if (period == 0 || words % period != 0) return false;
    std::optional<RowInstruction> folded = with_extent(whole, {words / period, period});
    if (folded) folded->transfer.line_stride = period;
    return folded && accept(position, part_of(*folded, 1));
  }

  std::optional<RowInstruction> part_of(RowInstruction instruction, std::size_t axis) const {
    const Shape extent = extent_of(instruction).shape();
    if (extent[axis].value() % groups_ != 0) return std::nullopt;
    // A product's lines are independent, and so are its matrices if it has several.
    if (is_product(instruction) && (instruction.op != RowOp::product || axis != 0)) return std::nullopt;
    bool fits = true;
    for_each_view(instruction, [&](RowView& view) {
      Strided part = view.strided();
      ViewAxis& cut = part.axes[axis];
      if (cut.size != 1) cut.size = cut.size.value() / groups_;
      const std::int64_t stride = cut.size.value() * cut.stride.value();
      view = RowView::of(part);
      view.group_stride = stride;
      if (is_dealt_out_[view.buffer]) fits = fits && is_within_first_group(view, groups_);
    });
    return fits && instruction.result.group_stride > 0 ? std::optional(std::move(instruction)) : std::nullopt;
  }

  bool accept(std::size_t position, std::optional<RowInstruction> part) {
    if (!part) return false;
    std::vector<std::pair<int, std::int64_t>> learned;
    bool agrees = true;
    for_each_view(*part, [&](const RowView& view) {
      if (!is_dealt_out_[view.buffer]) return;
      if (strides_[view.buffer] == 0)
        strides_[view.buffer] = learned.emplace_back(view.buffer, view.group_stride).second;
      agrees = agrees && strides_[view.buffer] == view.group_stride;
    });
    if (!agrees) {
      for (const auto& [buffer, stride] : learned) strides_[buffer] = 0;
      return false;
    }
    std::erase(pending_, position);
    parts_.emplace_back(position, std::move(*part));
    return true;
  }

  const RowPlan& plan_;
  std::vector<std::size_t> pending_;
  std::int64_t groups_;
  /// For each buffer: whether the steps both write and read it, and its group stride, or 0 while that is unknown.
  std::vector<bool> is_dealt_out_;
  std::vector<std::int64_t> strides_;
  std::vector<std::pair<std::size_t, RowInstruction>> parts_;
};

/// Drops the outer axes that the split has left with one element, so that like extents compare equal.
void drop_unit_axes(RowInstruction& instruction) {
  if (is_product(instruction)) return;
  for (std::size_t axis = instruction.result.outer.size(); axis-- > 0;) {
    if (extent_of(instruction).outer[axis].size != 1) continue;
    for_each_view(instruction,
                  [&](RowView& view) { view.outer.erase(view.outer.begin() + static_cast<std::ptrdiff_t>(axis)); });
  }
}

}  // namespace

void split_into_groups(RowPlan& plan) {
  std::vector<std::size_t> stepwise;
  for (std::size_t i = 0; i < plan.instructions.size(); ++i) {
    if (!is_stepwise(plan.instructions[i].phase)) continue;
    if (!has_constant_views(plan.instructions[i])) return;
    stepwise.push_back(i);
  }
  if (stepwise.empty()) return;
  // Of the largest instructions, the one with the most axes shows the heads.
  const std::size_t largest = std::ranges::max(stepwise, {}, [&](std::size_t i) {
    const Shape extent = extent_of(plan.instructions[i]).shape();
    return std::pair(work_of(plan.instructions[i]), std::ssize(extent) - std::ranges::count(extent, Dim(1)));
  });
  const Shape extent = extent_of(plan.instructions[largest]).shape();
  const std::int64_t most = std::min(max_groups, work_of(plan.instructions[largest]) / min_group_work);
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    const std::int64_t grain = axis + 1 == extent.size() ? channel_block : 1;
    for (std::int64_t groups = most; groups > 1; --groups) {
      if (extent[axis].value() % (groups * grain) != 0) continue;
      auto parts = GroupSplitter(plan, stepwise, groups).split(largest, axis);
      if (!parts) continue;
      for (auto& [position, part] : *parts) drop_unit_axes(plan.instructions[position] = std::move(part));
      plan.groups = groups;
      return;
    }
  }
}

void share_buffers_among_groups(RowPlan& plan) {
  std::vector<bool> is_shrunk(plan.buffers.size());
  for (RowInstruction& instruction : plan.instructions) {
    for_each_view(instruction, [&](RowView& view) {
      RowBuffer& buffer = plan.buffer(view);
      if (view.group_stride == 0 || (buffer.storage != Storage::tile && buffer.storage != Storage::history)) return;
      const std::int64_t run = std::exchange(view.group_stride, 0);
      const auto without_other_groups = [&](Dim& words) {
        words = words.value() / (run * plan.groups) * run + words.value() % (run * plan.groups);
      };
      without_other_groups(view.offset);
      without_other_groups(view.line_stride);
      for (ViewAxis& axis : view.outer) without_other_groups(axis.stride);
      if (!is_shrunk[view.buffer]) without_other_groups(buffer.size);
      is_shrunk[view.buffer] = true;
    });
  }
}

}  // namespace gyre
