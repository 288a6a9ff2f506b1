// AVX2 with FMA, and AVX-512, through Xbyak. Slots lie below rbp, and `Memory::Base::stack` is the aligned rsp. rax and
// k1 are temporaries.
#ifdef GYRE_HAS_XBYAK

#include <xbyak/xbyak.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "runtime/cpu/codegen/assembler.hpp"

namespace gyre::cpu {
namespace {

using Xbyak::Operand;
using Xbyak::Reg64;

constexpr int x86_pointer_registers[] = {Operand::R8,  Operand::R9,  Operand::R10, Operand::R11,
                                         Operand::RDI, Operand::RSI, Operand::RDX, Operand::RBX,
                                         Operand::R12, Operand::R13, Operand::R14, Operand::R15};
/// The registers from this one on are the caller's.
constexpr std::size_t first_saved = 7;
constexpr std::array<int, 3> x86_arguments{Operand::RDI, Operand::RSI, Operand::RDX};
constexpr Assembler::Traits avx2_traits{8, 16, true, x86_pointer_registers, x86_arguments, Operand::RCX};
constexpr Assembler::Traits avx512_traits{16, 32, true, x86_pointer_registers, x86_arguments, Operand::RCX, true};

/// Xbyak writes to ordinary memory.
struct PlainMemory : Xbyak::Allocator {
  bool useProtect() const override { return false; }
};

class X86Assembler final : public Assembler {
 public:
  explicit X86Assembler(bool has_avx512) : has_avx512_(has_avx512) { as_.setDefaultJmpNEAR(true); }

  const Traits& traits() const override { return is_wide_ ? avx512_traits : avx2_traits; }
  void fit_vectors_to(std::int64_t floats) override { is_wide_ = has_avx512_ && floats > avx2_traits.lanes; }

  void begin_kernel(std::size_t pointers) override {
    as_.int3();
    as_.align(64);
    kernel_at_ = as_.getSize();
    pointers_ = pointers;
    slot_in_rax_ = 0;
    for (std::size_t i = first_saved; i < pointers; ++i) as_.push(Reg64(x86_pointer_registers[i]));
    as_.push(as_.rbp);
    as_.mov(as_.rbp, as_.rsp);
    as_.sub(as_.rsp, 1 << 16);
    frame_size_at_ = as_.getSize() - sizeof(std::int32_t);
    as_.and_(as_.rsp, -traits().lanes * float_bytes);
  }

  std::size_t end_kernel(int slots, int stack_bytes) override {
    as_.vzeroupper();
    as_.leave();
    for (std::size_t i = pointers_; i-- > first_saved;) as_.pop(Reg64(x86_pointer_registers[i]));
    as_.ret();
    as_.rewrite(frame_size_at_, 8 * slots + stack_bytes, sizeof(std::int32_t));
    return kernel_at_;
  }

  std::span<const std::byte> finish() override {
    as_.align(64);
    as_.L(constants_label_);
    for (const std::uint32_t word : constants()) as_.dd(word);
    as_.ready();
    return std::as_bytes(std::span(as_.getCode(), as_.getSize()));
  }

  void set(Place to, std::int64_t value) override {
    with(to, [&](const Operand& operand) { as_.mov(operand, static_cast<std::uint64_t>(value)); });
  }
  void copy(Place to, Place from) override {
    with(from, [&](const Operand& operand) { move(to, operand); });
  }
  void load(Place to, int base_register, std::int64_t bytes) override {
    move(to, as_.qword[Reg64(base_register) + static_cast<std::size_t>(bytes)]);
  }
  void add(Place to, std::int64_t amount) override {
    with(to, [&](const Operand& operand) { as_.add(operand, static_cast<std::uint32_t>(amount)); });
  }
  void add_product(Place to, std::int64_t factor, Place a, std::optional<Place> b) override {
    with(a, [&](const Operand& operand) { as_.imul(as_.rax, operand, static_cast<int>(factor)); });
    if (b) with(*b, [&](const Operand& operand) { as_.imul(as_.rax, operand); });
    with(to, [&](const Operand& operand) { as_.add(operand, as_.rax); });
  }
  void point_at_stack(int reg) override { as_.mov(Reg64(reg), as_.rsp); }

  int new_label() override {
    labels_.emplace_back();
    return static_cast<int>(labels_.size()) - 1;
  }
  void bind(int label) override {
    slot_in_rax_ = 0;
    as_.L(labels_[label]);
  }
  void jump_if(Place a, Condition condition, int b, int label) override {
    with(a, [&](const Operand& operand) { as_.cmp(operand, b); });
    condition == Condition::less ? as_.jl(labels_[label]) : as_.jge(labels_[label]);
  }
  void count_down(Place counter, int label) override {
    add(counter, -1);
    as_.jnz(labels_[label]);
  }

  void zero_vector(int to) override { as_.vxorps(Xbyak::Xmm(to), Xbyak::Xmm(to), Xbyak::Xmm(to)); }
  void copy_vector(int to, int from) override { as_.vmovaps(vector(to), vector(from)); }

  void load_vector(int to, const Memory& from, int lanes) override {
    const Xbyak::Address address = locate(from);
    if (lanes == 1) return as_.vbroadcastss(vector(to), address);
    if (lanes == 2) return as_.vbroadcastsd(vector(to), address);
    if (lanes == 4)
      return is_wide_ ? as_.vbroadcastf32x4(vector(to), address) : as_.vbroadcastf128(vector(to), address);
    if (lanes == 8 && is_wide_) return as_.vbroadcastf32x8(Xbyak::Zmm(to), address);
    as_.vmovups(vector(to), address);
  }

  void store_vector(const Memory& to, int from, int lanes) override {
    const Xbyak::Xmm low(from);
    const Xbyak::Ymm whole = vector(from);
    if (lanes == traits().lanes) return as_.vmovups(locate(to), whole);
    if (lanes == 8) return as_.vmovups(locate(to), Xbyak::Ymm(from));
    if (is_wide_ && lanes > 4) {
      as_.kmovw(as_.k1, locate(constant((1U << lanes) - 1, 1)));
      return as_.vmovups(locate(to) | as_.k1, whole);
    }
    if (lanes >= 4) as_.vmovups(locate(to), low);
    const auto at = [&](int lane) {
      return locate({to.base, to.bytes + std::int64_t{lane} * float_bytes, to.pointer});
    };
    // The halves change places for the rest, and then back, since there may be no free register.
    if (lanes > 4) as_.vperm2f128(whole, whole, whole, 1);
    if (lanes % 4 == 1) as_.vmovss(at(lanes & 4), low);
    if (lanes % 4 >= 2) as_.vmovlps(at(lanes & 4), low);
    if (lanes % 4 == 3) as_.vextractps(at(lanes - 1), low, 2);
    if (lanes > 4) as_.vperm2f128(whole, whole, whole, 1);
  }

  void unary(const VectorInstruction& instruction, int out_register, int in_register) override {
    constexpr std::uint8_t round_down = 0x09;
    const Xbyak::Ymm out = vector(out_register);
    const Xbyak::Ymm a = vector(in_register);
    const auto amount = static_cast<std::uint8_t>(instruction.immediate);
    switch (instruction.op) {
      case VectorOp::square_root:
        return as_.vsqrtps(out, a);
      case VectorOp::reciprocal:
        return as_.vrcp14ps(out, a);
      case VectorOp::floor:
        return is_wide_ ? as_.vrndscaleps(out, a, round_down) : as_.vroundps(out, a, round_down);
      case VectorOp::shift_left:
        return as_.vpslld(out, a, amount);
      case VectorOp::integer_to_float:
        return as_.vcvtdq2ps(out, a);
      case VectorOp::is_nan:
        return compare(out, [&](const auto& flags) { as_.vcmpunordps(flags, a, a); });
      default:
        if (amount < 4) return as_.vshufps(out, a, a, amount == 1 ? 0xB1 : 0x4E);
        return is_wide_ ? as_.vshuff32x4(out, a, a, amount == 4 ? 0xB1 : 0x4E) : as_.vperm2f128(out, a, a, 1);
    }
  }

  void binary(VectorOp op, int out, int a, const VectorOperand& b) override {
    with(b, [&](const Operand& operand) { write_binary(op, vector(out), vector(a), operand); });
  }

  void multiply_add(MultiplyAddForm form, bool is_negated, int out_register, int a_register,
                    const VectorOperand& last) override {
    const Xbyak::Ymm out = vector(out_register);
    const Xbyak::Ymm a = vector(a_register);
    with(last, [&](const Operand& b) {
      if (form == MultiplyAddForm::accumulates)
        return is_negated ? as_.vfnmadd231ps(out, a, b) : as_.vfmadd231ps(out, a, b);
      if (form == MultiplyAddForm::scales_by_first)
        return is_negated ? as_.vfnmadd213ps(out, a, b) : as_.vfmadd213ps(out, a, b);
      return is_negated ? as_.vfnmadd132ps(out, a, b) : as_.vfmadd132ps(out, a, b);
    });
  }

  void blend(int out, int no, int yes, int mask) override {
    if (!is_wide_) return as_.vblendvps(vector(out), vector(no), vector(yes), vector(mask));
    as_.vpmovd2m(as_.k1, vector(mask));
    as_.vblendmps(vector(out) | as_.k1, vector(no), vector(yes));
  }

 private:
  Xbyak::Ymm vector(int number) const { return is_wide_ ? Xbyak::Ymm(number, Operand::ZMM, 512) : Xbyak::Ymm(number); }
  Xbyak::Address address_of(Place place) const { return as_.qword[as_.rbp - 8 * static_cast<std::size_t>(place.slot)]; }

  /// Calls `emit` with the place as an operand.
  template <class Emit>
  void with(Place place, const Emit& emit) {
    slot_in_rax_ = 0;
    place.slot == 0 ? emit(Reg64(place.reg)) : emit(address_of(place));
  }
  template <class Emit>
  void with(const VectorOperand& operand, const Emit& emit) {
    operand.reg >= 0 ? emit(vector(operand.reg)) : emit(locate(operand.memory));
  }

  void move(Place to, const Operand& from) {
    const bool is_direct = to.slot == 0 || !from.isMEM();
    if (!is_direct) as_.mov(as_.rax, from);
    with(to, [&](const Operand& operand) { as_.mov(operand, is_direct ? from : as_.rax); });
  }

  /// May write an instruction that fetches the pointer.
  Xbyak::Address locate(const Memory& memory) {
    if (memory.base == Memory::Base::constants)
      return as_.ptr[as_.rip + constants_label_ + static_cast<int>(memory.bytes)];
    const auto bytes = static_cast<std::size_t>(memory.bytes);
    const Place& pointer = memory.pointer;
    if (memory.base == Memory::Base::stack) return as_.ptr[as_.rsp + bytes];
    if (pointer.slot == 0) return as_.ptr[Reg64(pointer.reg) + bytes];
    if (std::exchange(slot_in_rax_, pointer.slot) != pointer.slot) as_.mov(as_.rax, address_of(pointer));
    return as_.ptr[as_.rax + bytes];
  }

  /// AVX-512 compares into a mask register, whose bits then fill the lanes.
  template <class Emit>
  void compare(const Xbyak::Ymm& out, const Emit& emit) {
    if (!is_wide_) return emit(out);
    emit(as_.k1);
    as_.vpmovm2d(out, as_.k1);
  }

  void write_binary(VectorOp op, const Xbyak::Ymm& out, const Xbyak::Ymm& a, const Operand& b) {
    switch (op) {
      case VectorOp::add:
        return as_.vaddps(out, a, b);
      case VectorOp::subtract:
        return as_.vsubps(out, a, b);
      case VectorOp::multiply:
        return as_.vmulps(out, a, b);
      case VectorOp::divide:
        return as_.vdivps(out, a, b);
      case VectorOp::minimum:
        return as_.vminps(out, a, b);
      case VectorOp::maximum:
        return as_.vmaxps(out, a, b);
      case VectorOp::greater:
        return compare(out, [&](const auto& flags) { as_.vcmpgt_oqps(flags, a, b); });
      case VectorOp::greater_equal:
        return compare(out, [&](const auto& flags) { as_.vcmpge_oqps(flags, a, b); });
      case VectorOp::equal:
        return compare(out, [&](const auto& flags) { as_.vcmpeqps(flags, a, b); });
      case VectorOp::integer_greater:
        return compare(out, [&](const auto& flags) { as_.vpcmpgtd(flags, a, b); });
      case VectorOp::integer_equal:
        return compare(out, [&](const auto& flags) { as_.vpcmpeqd(flags, a, b); });
      case VectorOp::bit_and:
        return as_.vandps(out, a, b);
      case VectorOp::bit_or:
        return as_.vorps(out, a, b);
      case VectorOp::bit_xor:
        return as_.vxorps(out, a, b);
      case VectorOp::even_lanes:
        return as_.vshufps(out, a, b, 0x88);
      case VectorOp::odd_lanes:
        return as_.vshufps(out, a, b, 0xDD);
      case VectorOp::even_blocks:
        return is_wide_ ? as_.vshuff32x4(out, a, b, 0x88) : as_.vperm2f128(out, a, b, 0x20);
      default:
        return is_wide_ ? as_.vshuff32x4(out, a, b, 0xDD) : as_.vperm2f128(out, a, b, 0x31);
    }
  }

  PlainMemory plain_;
  Xbyak::CodeGenerator as_{4096, Xbyak::AutoGrow, &plain_};
  std::deque<Xbyak::Label> labels_;
  Xbyak::Label constants_label_;
  bool has_avx512_;
  bool is_wide_ = false;
  /// The slot whose pointer rax holds, or 0.
  int slot_in_rax_ = 0;
  std::size_t pointers_ = 0;
  std::size_t kernel_at_ = 0;
  /// Where the code holds the size of the frame, which is known only at the end.
  std::size_t frame_size_at_ = 0;
};

}  // namespace

std::unique_ptr<Assembler> make_x86_assembler(bool has_avx512) { return std::make_unique<X86Assembler>(has_avx512); }

}  // namespace gyre::cpu

#endif
