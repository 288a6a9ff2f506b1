#include "runtime/cpu/rows/row_calls.hpp"

#include <algorithm>
#include <utility>

#include "core/messages/message.hpp"

namespace gyre::cpu {
namespace {

/// Null unless the tensor holds the chunk in one piece.
std::byte* find_chunk(const TensorSide& side, const RowCalls::Chunk& chunk) {
  const std::int64_t rows = std::ssize(chunk.rows);
  const bool are_adjacent =
      !side.is_row_major && (side.is_private ? chunk.are_adjacent_in_private : chunk.are_adjacent);
  if (rows == 0 || (rows > 1 && !are_adjacent)) return nullptr;
  const std::int64_t row = chunk.rows[0];
  std::int64_t step = chunk.lowest_step;
  if (side.initial != nullptr) {
    // The state before a row's first step is in another tensor.
    if (side.stored_in_reverse ? chunk.highest_step == side.map->lengths[chunk.rows.back()] - 1 : step == 0)
      return nullptr;
    step += side.stored_in_reverse ? 1 : -1;
  }
  const std::int64_t offset = side.offset(step, row);
  if (side.row_stride == 0 || side.offset(step + 1, row) - offset != rows * side.row_stride) return nullptr;
  return side.data + offset * (side.is_boolean ? 1 : 4);
}

}  // namespace

RowCalls::RowCalls(const RowPlan& plan, const RowLayout& layout, Context& context, int part, int member)
    : plan_(plan), layout_(layout), context_(context), part_(part), member_(member) {
  if (layout.interval > 1) checkpoint_steps_.resize(static_cast<std::size_t>(layout.rows_at_once));
  if (part + member > 0) return;
  for (const RowAccumulator& sum : plan.accumulators) accumulated_.push_back(&context.slots[sum.result]);
  // The threads do alike, so the first stands for all.
  if (!context.profiles) return;
  profile_.resize(plan.instructions.size());
  for (std::size_t i = 0; i < plan.instructions.size(); i = region_end(plan, i)) {
    const std::string phase = plan.loop != nullptr ? message(to_string(plan.instructions[i].phase), ": ") : "";
    profile_[i] = context.profile_entry(plan.layer, message(plan.name, ": ", phase, describe(plan, i, true)));
  }
}

void RowCalls::bind(const Places& places) {
  if (std::exchange(places_, places) == places) return;
  stages_.clear();
  calls_.clear();
  origins_.clear();
  region_views_.clear();
  repeats_.clear();
  tensor_patches_.clear();
  transfers_.clear();
  chunk_patches_.assign(plan_.buffers.size(), {});
  history_patches_.assign(static_cast<std::size_t>(plan_.groups), {});
  // The patches point into the calls, which must therefore not move.
  std::size_t most = 0;
  for (const RowLayout::Stage& stage : layout_.stages)
    most += (stage.end - stage.begin) * static_cast<std::size_t>(is_stepwise(stage.phase) ? plan_.groups : 1);
  calls_.reserve(most);

  const auto bind_stage = [&](const RowLayout::Stage& stage, std::int64_t group) {
    const std::size_t first = calls_.size();
    for (std::size_t i = stage.begin; i < stage.end; i = region_end(plan_, i)) {
      if (plan_.instructions[i].region >= 0) {
        bind_region(i, group);
      } else {
        bind_instruction(i, group, stage.tile_rows);
      }
    }
    stages_.push_back({stage.phase, group, stage.tile_rows, std::span(calls_).subspan(first)});
  };
  for (const RowLayout::Stage& stage : layout_.stages) {
    if (!is_stepwise(stage.phase)) bind_stage(stage, 0);
  }
  const auto first_group = [&](int member) { return plan_.groups * member / layout_.grid.team; };
  const bool has_all = !layout_.grid.shares_groups;
  for (std::int64_t group = has_all ? 0 : first_group(member_);
       group < (has_all ? plan_.groups : first_group(member_ + 1)); ++group) {
    for (const RowLayout::Stage& stage : layout_.stages) {
      if (is_stepwise(stage.phase)) bind_stage(stage, group);
    }
  }
}

BoundView RowCalls::bind(const RowView& view, RowPhase phase, std::int64_t group, Lines& destination) {
  Slots& slots = context_.slots;
  const auto index = static_cast<std::size_t>(view.buffer);
  const RowBuffer& buffer = plan_.buffers[index];
  const std::int64_t row_stride = has_rows(buffer.storage) ? layout_.sizes[index] : 0;
  std::int64_t offset = slots.size(view.offset)() + group * view.group_stride;
  // The cursor finds the member's rows in the other buffers.
  if (is_stepwise(phase) && !moves_with_chunk(buffer.storage) && !layout_.grid.shares_groups)
    offset += layout_.first_step_row(member_) * row_stride;
  const Slot* slot = buffer.tensor.defined() ? &slots[buffer.tensor] : nullptr;
  for (const RowAccumulator& accumulator : plan_.accumulators) {
    if (part_ + member_ == 0 && accumulator.buffer == view.buffer) slot = &slots[accumulator.result];
  }
  float* memory = places_.shared;
  if (buffer.storage == Storage::accumulator && layout_.is_per_member[index]) memory = places_.own;
  if (buffer.storage == Storage::tile || buffer.storage == Storage::history)
    memory = is_stepwise(phase) ? step_memory() : places_.own;
  float* data = slot != nullptr ? nullptr : memory + layout_.offsets[index] + offset;
  if (slot != nullptr) tensor_patches_.push_back({&destination, slot, offset, row_stride});
  if (buffer.storage == Storage::history)
    history_patches_[static_cast<std::size_t>(group)].push_back({&destination, data - memory});
  if (buffer.storage == Storage::chunk) chunk_patches_[index].push_back({&destination, offset});
  return {{data, moves_with_chunk(buffer.storage) ? row_stride : 0, row_stride, slots.size(view.line_stride)()},
          slots.size(view.height)(),
          slots.size(view.width)()};
}

/// Of each of a product's packed matrices, if it has several.
std::int64_t RowCalls::matrix_size(const RowInstruction& instruction) const {
  const ProductWeights& weights = instruction.weights;
  if (weights.matrices == 1) return 0;
  return context_.products.for_instruction(plan_, instruction)
      .packed_size(context_.slots.size(weights.depth)(), context_.slots.size(weights.columns)());
}

std::int64_t RowCalls::weights_offset(const RowInstruction& instruction, std::int64_t group) const {
  return group * (instruction.weights.matrices / plan_.groups) * matrix_size(instruction);
}

void RowCalls::bind_region(std::size_t first, std::int64_t group) {
  const RowInstruction& instruction = plan_.instructions[first];
  const GeneratedRegion& region = context_.code.starting_at(instruction);
  std::vector<Lines>& views = region_views_.emplace_back(region.views.size() + 1);
  for (std::size_t i = 0; i < region.views.size(); ++i)
    views[i] = bind(region.views[i], instruction.phase, group, views[i]).lines;
  calls_.push_back(
      {.kernel = region.kernel, .lines = context_.slots.size(extent_of(instruction).height)(), .views = views.data()});
  origins_.push_back({.instruction = first,
                      .offset = weights_offset(instruction, group),
                      .weights = is_product(instruction) ? &views.back() : nullptr});
}

std::span<const Repeat> RowCalls::repeats_of(const RowInstruction& instruction) {
  if (instruction.result.outer.empty()) return {};
  const auto stride = [&](const RowView& view, std::size_t axis) {
    return context_.slots.size(view.outer[axis].stride)();
  };
  std::vector<Repeat>& repeats = repeats_.emplace_back();
  for (std::size_t axis = 0; axis < instruction.result.outer.size(); ++axis) {
    Repeat& repeat = repeats.emplace_back(Repeat{context_.slots.size(instruction.result.outer[axis].size)(),
                                                 stride(instruction.result, axis),
                                                 {},
                                                 matrix_size(instruction)});
    for (std::size_t i = 0; i < instruction.operands.size(); ++i)
      repeat.in_strides[i] = stride(instruction.operands[i], axis);
    if (instruction.op == RowOp::accumulate) repeat.in_strides[1] = repeat.out_stride;
  }
  return repeats;
}

void RowCalls::bind_instruction(std::size_t position, std::int64_t group, std::int64_t max_rows) {
  Slots& slots = context_.slots;
  const RowInstruction& instruction = plan_.instructions[position];
  Call& call = calls_.emplace_back();
  Origin& origin = origins_.emplace_back(Origin{position});
  const std::size_t count = instruction.operands.size();
  std::array<BoundView, 3> operands;
  for (std::size_t i = 0; i < count; ++i)
    operands[i] = bind(instruction.operands[i], instruction.phase, group, call.in[i]);
  // An accumulation may read its result as one more operand.
  if (instruction.op == RowOp::accumulate) bind(instruction.result, instruction.phase, group, call.in[count]);
  const BoundView result = bind(instruction.result, instruction.phase, group, call.out);

  const ProductKernels& products = context_.products.for_instruction(plan_, instruction);
  origin.offset = weights_offset(instruction, group);
  call = make_call(instruction, result, std::span(operands).first(count), repeats_of(instruction),
                   {context_.row_kernels, products, max_rows, std::max(1, layout_.column_threads[position])});
  call.is_split = layout_.column_threads[position] > 0;
  call.scratch =
      call.is_split ? places_.shared + layout_.team_scratch_offset : places_.own + layout_.outer_scratch_offset;

  const Transfer& transfer = instruction.transfer;
  if (!transfer.tensor.defined()) return;
  call.tensor = {.is_boolean = transfer.tensor.dtype() == boolean,
                 .step_stride = slots.size(transfer.step_stride)(),
                 .row_stride = slots.size(transfer.row_stride)(),
                 .line_stride = slots.size(transfer.line_stride)(),
                 .column_stride = slots.size(transfer.column_stride)(),
                 .stored_in_reverse = transfer.stored_in_reverse,
                 .is_private = transfer.is_private,
                 .is_row_major = transfer.is_row_major,
                 .map = instruction.phase == RowPhase::checkpoint ? &checkpoint_map_ : places_.chunk};
  origin = {position, group * instruction.result.group_stride, &slots[transfer.tensor],
            transfer.initial.defined() ? &slots[transfer.initial] : nullptr};
  if (plan_.loop == nullptr || (instruction.phase != RowPhase::before && instruction.phase != RowPhase::after)) return;
  // With one row, its stride is whatever lies between two steps.
  if (plan_.rows == 1) call.tensor.row_stride = call.tensor.step_stride;
  transfers_.push_back(
      {&call, transfer.may_be_in_place ? &chunk_patches_[instruction.result.buffer] : nullptr, call.out.data});
}

void RowCalls::find_tensors(std::span<const float* const> weights) {
  for (Call& call : calls_) {
    const Origin& origin = origin_of(call);
    if (weights[origin.instruction] != nullptr) call.weights = weights[origin.instruction] + origin.offset;
    if (origin.weights != nullptr) origin.weights->data = const_cast<float*>(call.weights);
    if (origin.tensor != nullptr)
      call.tensor.data = TensorStorage::data(origin.tensor->tensor) + origin.offset * sizeof(float);
    if (origin.initial != nullptr) call.tensor.initial = TensorStorage::data(origin.initial->tensor);
  }
}

void RowCalls::point_at_rows(std::int64_t first_row) {
  for (const TensorPatch& patch : tensor_patches_)
    patch.lines->data = elements<float>(patch.slot->tensor) + patch.offset + first_row * patch.row_stride;
}

void RowCalls::point_at_chunk(const Chunk& chunk) {
  for (const auto& [call, patches, own] : transfers_) {
    TensorSide& side = call->tensor;
    side.chunk = find_chunk(side, chunk);
    if (patches == nullptr) continue;
    float* start =
        side.chunk != nullptr && side.row_stride == call->out.row_stride ? reinterpret_cast<float*>(side.chunk) : own;
    for (const BufferPatch& patch : *patches) patch.lines->data = start + patch.offset;
  }
}

void RowCalls::point_at_interval(std::int64_t group, std::int64_t checkpoint, std::int64_t cursor,
                                 const std::int64_t* rows) {
  std::ranges::fill(checkpoint_steps_, checkpoint);
  checkpoint_map_ = {checkpoint_steps_.data(), rows};
  for (const BufferPatch& patch : history_patches_[static_cast<std::size_t>(group)])
    patch.lines->data = step_memory() + (patch.offset - cursor * patch.lines->advance);
}

float* RowCalls::accumulator(const RowAccumulator& sum) const {
  const auto buffer = static_cast<std::size_t>(sum.buffer);
  if (!accumulated_.empty()) return elements<float>(accumulated_[&sum - plan_.accumulators.data()]->tensor);
  return member_ == 0 || layout_.is_per_member[buffer] ? places_.own + layout_.offsets[buffer] : nullptr;
}

void RowCalls::run_timed(std::span<const Call> calls, std::int64_t cursor, std::int64_t rows) const {
  for (const Call& call : calls) {
    const Stopwatch stopwatch(profile_[origin_of(call).instruction]);
    call.kernel(call, cursor, rows);
  }
}

}  // namespace gyre::cpu
