// The stack holds the scratch vectors, and then the spilled ones. Counters and pointers that get no register have
// slots.
#include "runtime/cpu/codegen/loop_writer.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "runtime/cpu/codegen/register_allocation.hpp"
#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {

LoopWriter::LoopWriter(Assembler& assembler, const RowPlan& plan, std::vector<Pointer> pointers, int scratch_vectors)
    : as_(assembler),
      has_one_row_(plan.loop == nullptr && plan.rows == 1),
      pointers_(std::move(pointers)),
      scratch_bytes_(scratch_vectors * assembler.traits().lanes * float_bytes) {
  const Assembler::Traits& traits = as_.traits();
  const std::size_t first_view = scratch_vectors > 0 ? 1 : 0;
  if (first_view > 0) pointers_.insert(pointers_.begin(), {false, 0});
  const std::size_t in_registers = std::min(pointers_.size(), traits.pointer_registers.size());
  for (std::size_t i = 0; i < pointers_.size(); ++i) {
    places_.push_back(i < in_registers ? Place{traits.pointer_registers[i]} : new_slot());
    row_strides_.push_back(pointers_[i].row_stride ? Place() : new_slot());
  }
  as_.begin_kernel(in_registers);

  const auto [call, cursor_argument, rows] = traits.arguments;
  const Place cursor = new_slot();
  const int views = traits.counter;
  if (!has_one_row_) {
    as_.copy(cursor, {cursor_argument});
    as_.copy(rows_ = new_slot(), {rows});
  }
  as_.load(lines_ = new_slot(), call, offsetof(Call, lines));
  as_.load({views}, call, offsetof(Call, views));
  if (first_view > 0) as_.point_at_stack(places_[0].reg);
  for (std::size_t i = first_view; i < pointers_.size(); ++i) {
    const auto view = static_cast<std::int64_t>((i - first_view) * sizeof(Lines));
    const auto& [follows_cursor, row_stride] = pointers_[i];
    as_.load(places_[i], views, view + std::int64_t{offsetof(Lines, data)});
    if (has_one_row_) continue;
    if (!row_stride) as_.load(row_strides_[i], views, view + std::int64_t{offsetof(Lines, row_stride)});
    if (follows_cursor)
      as_.add_product(places_[i], row_stride.value_or(1) * float_bytes, cursor,
                      row_stride ? std::nullopt : std::optional(row_strides_[i]));
  }
}

void LoopWriter::advance(const Steps& steps, std::int64_t times) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i] != 0) as_.add(places_[i], steps[i] * times * float_bytes);
  }
}

void LoopWriter::count_down(Place counter, const Steps& steps, const Body& body) {
  const int top = as_.new_label();
  as_.bind(top);
  body();
  advance(steps, 1);
  as_.count_down(counter, top);
}

void LoopWriter::repeat(std::int64_t count, const Steps& steps, bool is_innermost, const Body& body) {
  if (count <= 1) return count == 1 ? body() : void();
  const Place counter = new_counter(is_innermost);
  as_.set(counter, count);
  count_down(counter, steps, body);
  advance(steps, -count);
}

void LoopWriter::for_each_line(const Steps& steps, bool is_innermost, const Body& body) {
  const int done = as_.new_label();
  const Place counter = new_counter(is_innermost);
  as_.jump_if(lines_, Condition::less, 1, done);
  as_.copy(counter, lines_);
  count_down(counter, steps, body);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i] != 0) as_.add_product(places_[i], -steps[i] * float_bytes, lines_, std::nullopt);
  }
  as_.bind(done);
}

void LoopWriter::for_rows(int count, const Body& body) {
  if (has_one_row_) return count == 1 ? body() : void();
  const int top = as_.new_label();
  const int done = as_.new_label();
  as_.jump_if(rows_, Condition::less, count, done);
  as_.bind(top);
  body();
  as_.add(rows_, -count);
  // Often there is only one row, and no pointer need move.
  as_.jump_if(rows_, Condition::less, 1, done);
  for (std::size_t i = 0; i < pointers_.size(); ++i) {
    const std::optional<std::int64_t>& stride = pointers_[i].row_stride;
    if (!stride) as_.add_product(places_[i], std::int64_t{count} * float_bytes, row_strides_[i], std::nullopt);
    if (stride && *stride != 0) as_.add(places_[i], *stride * count * float_bytes);
  }
  as_.jump_if(rows_, Condition::at_least, count, top);
  as_.bind(done);
}

void LoopWriter::write(const VectorCode& code, int reserved_registers) {
  spill_bytes_ = std::max(spill_bytes_, write_vector_code(as_, code, {places_, reserved_registers, scratch_bytes_}));
}

std::size_t LoopWriter::finish() { return as_.end_kernel(slots_, scratch_bytes_ + spill_bytes_); }

}  // namespace gyre::cpu
