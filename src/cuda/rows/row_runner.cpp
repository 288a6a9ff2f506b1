// Queues the stages of a row program, a chunk of steps at a time: those before the steps, then either one persistent
// kernel or the inner stages once for each step, then those after. Kernels are generated at first use, and for a loop
// once for each number of rows, since that decides whether a persistent kernel pays.
#include "cuda/rows/row_runner.hpp"

#include <algorithm>
#include <utility>

#include "core/graph/evaluate.hpp"
#include "core/loops/loop.hpp"
#include "core/ops/checks.hpp"
#include "cuda/tensor_kernels.hpp"

namespace gyre::cuda {
namespace {

constexpr std::int64_t word = 4;
/// Generated kernels count steps, and elements within a row, in 32 bits.
constexpr std::int64_t max_count = 1 << 30;

bool is_inside(const Stage& stage) { return stage.phase == RowPhase::inside; }

}  // namespace

RowRunner::Form& RowRunner::form_for(std::int64_t rows) {
  const auto known = forms_.find(rows);
  if (known != forms_.end()) return known->second;
  const Switches& switches = execution_.context.switches;
  Form form{stage_rows(plan_, true)};
  const auto inside = std::ranges::find_if(form.staged.stages, is_inside);
  std::optional<PersistentLayout> layout;
  if (inside != form.staged.stages.end()) {
    if (!switches.no_persistent)
      layout = choose_layout(*inside, {rows, execution_.context.tf32, !switches.no_clusters}, gpu_.properties());
    if (!layout) form.staged = stage_rows(plan_, false);
  }

  form.has_address.resize(form.staged.buffers.size());
  const auto note = [&](int buffer) { form.has_address[static_cast<std::size_t>(buffer)] = true; };
  for (const Stage& stage : form.staged.stages) {
    if (stage.kind != Stage::Kind::kernel) {
      note(stage.instructions[0].result.buffer);
      for (const RowView& view : stage.instructions[0].operands) note(view.buffer);
      continue;
    }
    const RowKernel& kernel = form.kernels[&stage] = layout && is_inside(stage)
                                                         ? RowKernel::persistent(form.staged, stage, *layout)
                                                         : RowKernel::for_all_rows(form.staged, stage);
    for (const Argument& argument : kernel.arguments) {
      if (argument.kind == Argument::Kind::buffer) note(argument.index);
    }
  }
  return forms_[rows] = std::move(form);
}

void RowRunner::run() {
  rows_ = execution_.size(plan_.rows);
  steps_ = plan_.loop != nullptr ? start_loop() : 1;
  for (const Expr& x : plan_.results) execution_.set(x, execution_.allocate(x.dtype(), execution_.sizes(x.shape())));
  form_ = &form_for(plan_.loop != nullptr ? std::max<std::int64_t>(rows_, 1) : 0);
  const std::int64_t chunk = chunk_steps();
  bind_buffers(chunk);

  if (rows_ > 0) {
    chunk_first_ = 0;
    run_phase(RowPhase::start, {0, 1});
    const bool reverse = plan_.loop != nullptr && loop_of(*plan_.loop).reverse;
    for (std::int64_t taken = 0; taken < steps_; taken += chunk) {
      const std::int64_t count = std::min(chunk, steps_ - taken);
      run_chunk({reverse ? steps_ - taken - count : taken, count});
    }
    run_phase(RowPhase::finish, {0, 1});
  }
  for (const RowAccumulator& accumulator : plan_.accumulators) {
    const Value& result = execution_[accumulator.result];
    if (!buffers_[static_cast<std::size_t>(accumulator.buffer)].holds_sum)
      zero_elements(gpu_, float32, result.address(), result.count());
  }
  buffers_.clear();
  joined_matrices_.clear();
}

std::int64_t RowRunner::start_loop() {
  const Loop& loop = loop_of(*plan_.loop);
  const std::int64_t steps = execution_.size(plan_.loop->attributes.dims[0]);
  Value* lengths = loop.lengths.defined() ? &execution_[loop.lengths] : nullptr;
  check_steps(loop, steps, lengths != nullptr && lengths->host ? &*lengths->host : nullptr);
  if (steps > max_count) fail("loop '", loop.name, "': a GPU takes at most ", max_count, " steps, not ", steps);
  if (lengths != nullptr && !lengths->host) {
    execution_.check_each(
        *lengths, "value >= 0 && value <= limit", steps,
        [&loop, steps](std::int64_t row, std::int64_t length) { check_length(loop, steps, row, length); });
  }
  lengths_ = lengths != nullptr ? execution_.on_device(*lengths) : 0;
  execution_.set(plan_.loop->outputs().back(), Value::of(steps));
  return steps;
}

/// As many as a modest part of the memory holds, so that a loop which keeps no history needs no more as it grows.
std::int64_t RowRunner::chunk_steps() const {
  if (execution_.context.switches.short_chunks) return 3;
  std::int64_t floats = 1;
  for (std::size_t i = 0; i < form_->has_address.size(); ++i) {
    const Buffer& buffer = form_->staged.buffers[i];
    if (form_->has_address[i] && !buffer.tensor.defined()) floats += execution_.size(buffer.step_stride);
  }
  const std::int64_t budget_bytes = gpu_.properties().memory_bytes / 64;
  return std::max<std::int64_t>(1, budget_bytes / word / floats);
}

void RowRunner::bind_buffers(std::int64_t chunk_steps) {
  buffers_.assign(form_->has_address.size(), {});
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = form_->staged.buffers[i];
    if (!form_->has_address[i] || buffer.role == Buffer::Role::accumulator) continue;
    const std::int64_t size = execution_.size(buffer.size);
    if (size > max_count) fail(plan_.name, ": a GPU takes at most ", max_count, " numbers in one row, not ", size);
    Bound& bound = buffers_[i];
    bound.step_stride = execution_.size(buffer.step_stride);
    bound.row_stride = execution_.size(buffer.row_stride);
    if (buffer.tensor.defined()) {
      bound.address = execution_.on_device(execution_[buffer.tensor]);
      continue;
    }
    const Value scratch =
        execution_.allocate(float32, {bound.step_stride == 0 ? 1 : std::min(chunk_steps, steps_), rows_, size});
    bound.memory = scratch.memory;
    bound.address = scratch.address();
    bound.follows_chunks = true;
  }
  for (const RowAccumulator& accumulator : plan_.accumulators) {
    Bound& bound = buffers_[static_cast<std::size_t>(accumulator.buffer)];
    const Value& result = execution_[accumulator.result];
    bound.address = result.address();
    bound.holds_sum = accumulator.initial.defined();
    if (bound.holds_sum)
      copy_elements(gpu_, float32, bound.address, execution_.on_device(execution_[accumulator.initial]),
                    result.count());
  }
}

void RowRunner::run_chunk(Steps chunk) {
  chunk_first_ = chunk.first;
  run_phase(RowPhase::before, chunk);
  if (std::ranges::any_of(form_->kernels, [](const auto& entry) { return entry.second.takes_all_steps; })) {
    run_phase(RowPhase::inside, chunk);
  } else if (std::ranges::any_of(form_->staged.stages, is_inside)) {
    const bool reverse = loop_of(*plan_.loop).reverse;
    for (std::int64_t taken = 0; taken < chunk.count; ++taken)
      run_phase(RowPhase::inside, {chunk.first + (reverse ? chunk.count - 1 - taken : taken), 1});
  }
  run_phase(RowPhase::after, chunk);
}

void RowRunner::run_phase(RowPhase phase, Steps steps) {
  for (const Stage& stage : form_->staged.stages) {
    if (stage.phase != phase) continue;
    execution_.timed(
        plan_.layer, [&] { return name_of(stage); },
        [&] {
          if (stage.kind == Stage::Kind::kernel) return run_kernel(stage, steps);
          if (stage.kind == Stage::Kind::product) return run_product(stage.instructions[0], steps);
          run_sum(stage.instructions[0], steps);
        });
  }
}

std::string RowRunner::name_of(const Stage& stage) const {
  const std::string prefix =
      message(plan_.name, ": ", plan_.loop != nullptr ? message(to_string(stage.phase), ": ") : "");
  if (stage.kind != Stage::Kind::kernel) return prefix + describe(stage.instructions[0]);
  const RowKernel& kernel = form_->kernels.at(&stage);
  if (!kernel.takes_all_steps) {
    const std::size_t more = stage.instructions.size() - 1;
    return message(prefix, describe(stage.instructions[0]), more > 0 ? message(" and ", more, " more") : "");
  }
  return message(prefix, "persistent kernel, ", kernel.rows, kernel.rows == 1 ? " row to " : " rows to ",
                 kernel.launch.cluster == 1 ? "a block" : message("a cluster of ", kernel.launch.cluster), ", ",
                 kernel.launch.threads, " threads");
}

Address RowRunner::address_of(int buffer, std::int64_t step) const {
  const Bound& bound = buffers_[static_cast<std::size_t>(buffer)];
  return bound.address + word * bound.step_stride * (bound.follows_chunks ? step - chunk_first_ : step);
}

Matrix RowRunner::lines_of(const RowView& view, std::int64_t step) const {
  return {address_of(view.buffer, step) + word * execution_.size(view.offset),
          view.height == 1 ? buffers_[static_cast<std::size_t>(view.buffer)].row_stride
                           : execution_.size(view.line_stride)};
}

Matrix RowRunner::matrix_of(const RowInstruction& product) {
  const ProductWeights& weights = product.weights;
  const auto source = [&](const ProductWeights::Piece& piece) {
    return Matrix{execution_.on_device(execution_[piece.tensor]) + word * execution_.size(piece.offset),
                  execution_.size(piece.depth_stride), execution_.size(piece.column_stride)};
  };
  if (weights.pieces.size() == 1) return source(weights.pieces[0]);
  const std::int64_t columns = execution_.size(weights.columns);
  const auto [entry, is_new] = joined_matrices_.try_emplace(&product);
  if (!is_new) return {entry->second.address(), columns};
  entry->second = execution_.allocate(float32, {execution_.size(weights.depth), columns});
  const Strided whole{float32, entry->second.address(), {columns, 1}};
  for (const ProductWeights::Piece& piece : weights.pieces) {
    const Matrix from = source(piece);
    map_elements(gpu_, "a", execution_.sizes({piece.depth, piece.columns}),
                 whole.from(execution_.size(piece.depth_begin) * columns + execution_.size(piece.column_begin)),
                 {{float32, from.address, {from.row_stride, from.column_stride}}});
  }
  return {whole.address, columns};
}

void RowRunner::run_kernel(const Stage& stage, Steps steps) {
  RowKernel& kernel = form_->kernels.at(&stage);
  if (kernel.launch.kernel == nullptr) {
    const Kernel compiled = gpu_.kernel(kernel.source);
    if (kernel.takes_all_steps) Gpu::allow(compiled, kernel.launch.shared_bytes, kernel.launch.cluster);
    kernel.launch.kernel = compiled;
  }
  Words words{rows_, steps.first, steps.count, steps_, lengths_};
  for (const Argument& argument : kernel.arguments) {
    if (argument.kind == Argument::Kind::buffer) {
      words.push_back(address_of(argument.index, steps.first));
    } else if (argument.kind == Argument::Kind::tensor) {
      words.push_back(execution_.on_device(execution_[argument.tensor]));
    } else if (argument.kind == Argument::Kind::size) {
      words.push_back(execution_.size(argument.size));
    } else {
      const Matrix matrix = matrix_of(stage.instructions[static_cast<std::size_t>(argument.index)]);
      words.insert(words.end(), {matrix.address, matrix.row_stride, matrix.column_stride});
    }
  }
  Launch launch = kernel.launch;
  launch.blocks = divide_up(kernel.takes_all_steps ? rows_ : rows_ * steps.count, kernel.rows) * launch.cluster;
  for (const Dim& extent : kernel.divisible_extents) {
    const std::int64_t worth = execution_.size(extent) / (8 * launch.threads);
    launch.parts = std::max(launch.parts, std::min(worth, 8 * gpu_.properties().multiprocessors / launch.blocks));
  }
  gpu_.queue().launch(launch, words);
}

void RowRunner::run_product(const RowInstruction& instruction, Steps steps) {
  const RowView& operand = instruction.operands[0];
  multiply(gpu_, {.result = lines_of(instruction.result, steps.first),
                  .a = lines_of(operand, steps.first),
                  .b = matrix_of(instruction),
                  .rows = steps.count * rows_ * execution_.size(operand.height),
                  .depth = execution_.size(operand.width),
                  .columns = execution_.size(instruction.result.width),
                  .precision = precision()});
}

void RowRunner::run_sum(const RowInstruction& instruction, Steps steps) {
  Bound& accumulator = buffers_[static_cast<std::size_t>(instruction.result.buffer)];
  const std::int64_t count = execution_.size(instruction.result.count());
  const std::int64_t size = execution_.size(plan_.buffer(instruction.result).size);
  // One head's sum is only a part of the accumulator.
  if (count < size && !std::exchange(accumulator.holds_sum, true))
    zero_elements(gpu_, float32, accumulator.address, size);
  const bool adds = std::exchange(accumulator.holds_sum, true);
  const Address sums = accumulator.address + word * execution_.size(instruction.result.offset);
  const std::int64_t height = execution_.size(instruction.result.height);
  const std::int64_t width = execution_.size(instruction.result.width);
  const std::vector<RowView>& operands = instruction.operands;
  const Matrix first = lines_of(operands[0], steps.first);
  if (instruction.op == RowOp::accumulate_outer) {
    return multiply(gpu_, {.result = {sums, width},
                           .a = {first.address, 1, first.row_stride},
                           .b = lines_of(operands[1], steps.first),
                           .rows = height,
                           .depth = steps.count * rows_ * execution_.size(operands[0].height),
                           .columns = width,
                           .adds = adds ? 1 : 0,
                           .precision = precision()});
  }
  reduce(gpu_, {.count = steps.count * rows_,
                .inner = count,
                .result = sums,
                .terms = first.address,
                .term_stride = buffers_[static_cast<std::size_t>(operands[0].buffer)].row_stride,
                .adds = adds});
}

}  // namespace gyre::cuda
