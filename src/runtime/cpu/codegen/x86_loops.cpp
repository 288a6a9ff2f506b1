// The frame, from the aligned stack pointer up: scratch vectors, then spilled vectors. Counters and the pointers that
// have no register lie below rbp. rcx counts the innermost loop, and rax is a temporary.
#ifdef GYRE_GENERATES_CODE

#include "runtime/cpu/codegen/x86_loops.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {
namespace {

using Xbyak::Operand;

constexpr Operand::Code pointer_registers[] = {Operand::R8,  Operand::R9,  Operand::R10, Operand::R11,
                                               Operand::RDI, Operand::RSI, Operand::RDX, Operand::RBX,
                                               Operand::R12, Operand::R13, Operand::R14, Operand::R15};
/// The registers from this one on are the caller's.
constexpr std::size_t first_saved = 7;
constexpr int float_bytes = 4;

Xbyak::Reg64 pointer_register(std::size_t number) { return Xbyak::Reg64(pointer_registers[number]); }

}  // namespace

LoopWriter::LoopWriter(Assembler& assembler, VectorWriter& vectors, std::vector<Pointer> pointers, int scratch_vectors)
    : as_(assembler),
      vectors_(vectors),
      pointers_(std::move(pointers)),
      has_scratch_(scratch_vectors > 0),
      scratch_bytes_(scratch_vectors * code_lanes * float_bytes) {
  if (has_scratch_) pointers_.insert(pointers_.begin(), {false, 0});
  const std::size_t in_registers = std::min(pointers_.size(), std::size(pointer_registers));
  for (std::size_t i = first_saved; i < in_registers; ++i) as_.push(pointer_register(i));
  as_.push(as_.rbp);
  as_.mov(as_.rbp, as_.rsp);
  as_.sub(as_.rsp, 1 << 16);
  frame_size_at_ = as_.getSize() - sizeof(std::int32_t);
  as_.and_(as_.rsp, -code_lanes * float_bytes);

  // The arguments are the call in rdi, the cursor in rsi and the rows in rdx.
  as_.mov(address_of(rows_ = new_slot()), as_.rdx);
  as_.mov(as_.rax, as_.qword[as_.rdi + offsetof(Call, lines)]);
  as_.mov(address_of(lines_ = new_slot()), as_.rax);
  as_.mov(as_.rax, as_.qword[as_.rdi + offsetof(Call, views)]);
  as_.mov(as_.rcx, as_.rsi);
  for (std::size_t i = 0; i < pointers_.size(); ++i) {
    places_.push_back(i < in_registers ? Place{pointer_register(i)} : new_slot());
    row_strides_.push_back(pointers_[i].row_stride ? Place() : new_slot());
  }
  // Those on the stack go first, since they borrow a register.
  for (std::size_t i = pointers_.size(); i-- > 0;) start_pointer(i);
}

void LoopWriter::start_pointer(std::size_t pointer) {
  const Xbyak::Reg64 reg = places_[pointer].slot == 0 ? places_[pointer].reg : pointer_register(0);
  if (has_scratch_ && pointer == 0) return as_.mov(reg, as_.rsp);
  const auto field = [&](std::size_t offset) {
    return as_.qword[as_.rax + ((pointer - (has_scratch_ ? 1 : 0)) * sizeof(Lines) + offset)];
  };
  const auto& [follows_cursor, row_stride] = pointers_[pointer];
  if (!row_stride) {
    as_.imul(reg, field(offsetof(Lines, row_stride)), float_bytes);
    as_.mov(address_of(row_strides_[pointer]), reg);
    if (follows_cursor) as_.imul(reg, as_.rcx);
  } else if (follows_cursor) {
    as_.imul(reg, as_.rcx, static_cast<int>(*row_stride * float_bytes));
  }
  follows_cursor ? as_.add(reg, field(offsetof(Lines, data))) : as_.mov(reg, field(offsetof(Lines, data)));
  if (places_[pointer].slot != 0) as_.mov(address_of(places_[pointer]), reg);
}

void LoopWriter::add(const Place& place, std::int64_t amount) {
  if (amount != 0) with(place, [&](const Operand& operand) { as_.add(operand, static_cast<std::uint32_t>(amount)); });
}

void LoopWriter::add_rax(const Place& place) {
  with(place, [&](const Operand& operand) { as_.add(operand, as_.rax); });
}

void LoopWriter::advance(const Steps& steps, std::int64_t times) {
  for (std::size_t i = 0; i < steps.size(); ++i) add(places_[i], steps[i] * times * float_bytes);
}

void LoopWriter::count_down(const Steps& steps, bool is_innermost, const Body& body) {
  const Place counter = is_innermost ? Place{as_.rcx} : new_slot();
  with(counter, [&](const Operand& operand) { as_.mov(operand, as_.rax); });
  Xbyak::Label top;
  as_.L(top);
  body();
  advance(steps, 1);
  add(counter, -1);
  as_.jnz(top);
}

void LoopWriter::repeat(std::int64_t count, const Steps& steps, bool is_innermost, const Body& body) {
  if (count <= 1) return count == 1 ? body() : void();
  as_.mov(as_.rax, count);
  count_down(steps, is_innermost, body);
  advance(steps, -count);
}

void LoopWriter::for_each_line(const Steps& steps, bool is_innermost, const Body& body) {
  Xbyak::Label done;
  as_.mov(as_.rax, address_of(lines_));
  as_.test(as_.rax, as_.rax);
  as_.jz(done, Assembler::T_NEAR);
  count_down(steps, is_innermost, body);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i] == 0) continue;
    as_.imul(as_.rax, address_of(lines_), static_cast<int>(-steps[i] * float_bytes));
    add_rax(places_[i]);
  }
  as_.L(done);
}

void LoopWriter::for_rows(std::int64_t count, const Body& body) {
  Xbyak::Label top;
  Xbyak::Label done;
  as_.cmp(address_of(rows_), count);
  as_.jl(done, Assembler::T_NEAR);
  as_.L(top);
  body();
  add(rows_, -count);
  // Often there is only one row, and no pointer need move.
  as_.jz(done, Assembler::T_NEAR);
  for (std::size_t i = 0; i < pointers_.size(); ++i) {
    if (const std::optional<std::int64_t>& stride = pointers_[i].row_stride) {
      add(places_[i], *stride * count * float_bytes);
    } else {
      as_.imul(as_.rax, address_of(row_strides_[i]), static_cast<int>(count));
      add_rax(places_[i]);
    }
  }
  as_.cmp(address_of(rows_), count);
  as_.jge(top);
  as_.L(done);
}

Xbyak::Address LoopWriter::locate(const VectorAddress& address) {
  const Place& place = places_[static_cast<std::size_t>(address.pointer)];
  if (place.slot != 0 && std::exchange(fetched_, address.pointer) != address.pointer)
    as_.mov(as_.rax, address_of(place));
  return as_.ptr[(place.slot != 0 ? as_.rax : place.reg) + static_cast<std::size_t>(address.offset * float_bytes)];
}

void LoopWriter::write(const VectorCode& code, int reserved_registers) {
  fetched_ = -1;
  const VectorWriter::Frame frame{[&](const VectorAddress& address) { return locate(address); }, reserved_registers,
                                  scratch_bytes_};
  spill_bytes_ = std::max(spill_bytes_, vectors_.write(code, frame));
}

void LoopWriter::finish() {
  as_.vzeroupper();
  as_.leave();
  for (std::size_t i = std::min(pointers_.size(), std::size(pointer_registers)); i-- > first_saved;)
    as_.pop(pointer_register(i));
  as_.ret();
  as_.rewrite(frame_size_at_, 8 * slots_ + scratch_bytes_ + spill_bytes_, sizeof(std::int32_t));
}

}  // namespace gyre::cpu

#endif
