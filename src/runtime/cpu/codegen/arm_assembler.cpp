// 64-bit Arm with NEON. An instruction is one word: its opcode, with the numbers of its registers in fixed fields.
// Slots lie below x29, and `Memory::Base::stack` is sp.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/messages/message.hpp"
#include "runtime/cpu/codegen/assembler.hpp"

namespace gyre::cpu {
namespace {

namespace a64 {

using Word = std::uint32_t;

// The registers that the generator does not hand out. Number 31 is sp in an address, and elsewhere zero.
constexpr int first = 14, second = 15, temporary = 16, constants = 17, frame = 29, link = 30, sp = 31, zero = 31;

constexpr int pointer_registers[] = {3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0, 1, 2};
constexpr Assembler::Traits traits{4, 32, false, pointer_registers, {0, 1, 2}, 13};

constexpr Word add_immediate = 0x91000000, sub_immediate = 0xD1000000, subs_immediate = 0xF1000000;
/// The immediate counts in units of 4096.
constexpr Word shifted = 1 << 22;
constexpr Word add_extended = 0x8B206000, madd = 0x9B000000, movz = 0xD2800000, movk = 0xF2800000, adrp = 0x90000000;
constexpr Word b_ne = 0x54000001, b_ge = 0x5400000A, b_lt = 0x5400000B, ret = 0xD65F03C0;
constexpr Word stp_before = 0xA9800000, ldp_after = 0xA8C00000, stp_d = 0x6D000000, ldp_d = 0x6D400000;

/// A load or a store with an unsigned offset, which counts in its size. Without the bit `scaled`, a signed one in
/// bytes.
struct Access {
  Word opcode;
  int size;
};
constexpr Word scaled = 1 << 24;
constexpr Access ldr_x{0xF9400000, 8}, ldr_d{0xFD400000, 8}, ldr_q{0x3DC00000, 16};
constexpr Access str_x{0xF9000000, 8}, str_s{0xBD000000, 4}, str_d{0xFD000000, 8}, str_q{0x3D800000, 16};
constexpr Word ld1r = 0x4D40C800, st1_lane_2 = 0x4D008000;

constexpr Word fadd = 0x4E20D400, fsub = 0x4EA0D400, fmul = 0x6E20DC00, fdiv = 0x6E20FC00, fmin = 0x4EA0F400;
constexpr Word fmax = 0x4E20F400, fmla = 0x4E20CC00, fmls = 0x4EA0CC00, fsqrt = 0x6EA1F800, frintm = 0x4E219800;
constexpr Word fcmeq = 0x4E20E400, fcmge = 0x6E20E400, fcmgt = 0x6EA0E400, cmgt = 0x4EA03400, cmeq = 0x6EA08C00;
constexpr Word bitwise_and = 0x4E201C00, orr = 0x4EA01C00, eor = 0x6E201C00, mvn = 0x6E205800, movi_0 = 0x6F00E400;
constexpr Word bsl = 0x6E601C00, bit = 0x6EA01C00, bif = 0x6EE01C00, shl = 0x4F205400, scvtf = 0x4E21D800;
constexpr Word uzp1 = 0x4E801800, uzp2 = 0x4E805800, rev64 = 0x4EA00800, ext_8 = 0x6E004000;

constexpr std::pair<VectorOp, Word> plain_ops[] = {{VectorOp::add, fadd},
                                                   {VectorOp::subtract, fsub},
                                                   {VectorOp::multiply, fmul},
                                                   {VectorOp::divide, fdiv},
                                                   {VectorOp::minimum, fmin},
                                                   {VectorOp::maximum, fmax},
                                                   {VectorOp::greater, fcmgt},
                                                   {VectorOp::greater_equal, fcmge},
                                                   {VectorOp::equal, fcmeq},
                                                   {VectorOp::integer_greater, cmgt},
                                                   {VectorOp::integer_equal, cmeq},
                                                   {VectorOp::bit_and, bitwise_and},
                                                   {VectorOp::bit_or, orr},
                                                   {VectorOp::bit_xor, eor},
                                                   {VectorOp::even_lanes, uzp1},
                                                   {VectorOp::odd_lanes, uzp2},
                                                   {VectorOp::square_root, fsqrt},
                                                   {VectorOp::floor, frintm},
                                                   {VectorOp::integer_to_float, scvtf}};

Word opcode_of(VectorOp op) { return std::ranges::find(plain_ops, op, &std::pair<VectorOp, Word>::first)->second; }

/// The low `bits` of `value`, from the bit `at` up.
constexpr Word field(std::int64_t value, int at, int bits) {
  return static_cast<Word>(value & ((1 << bits) - 1)) << at;
}

}  // namespace a64

class ArmAssembler final : public Assembler {
 public:
  const Traits& traits() const override { return a64::traits; }

  void begin_kernel(std::size_t /*pointers*/) override {
    if (words_.empty()) words_.resize(4);
    kernel_at_ = words_.size();
    pair(a64::stp_before, a64::frame, a64::link, -saved_bytes);
    for (int i = 0; i < 8; i += 2) pair(a64::stp_d, 8 + i, 9 + i, 16 + 8 * i);
    emit(a64::add_immediate, a64::frame, a64::sp);
    // The fields of these three are known only later.
    frame_size_at_ = words_.size();
    emit(a64::sub_immediate | a64::shifted, a64::sp, a64::sp);
    emit(a64::sub_immediate, a64::sp, a64::sp);
    constants_wanted_at_.push_back(words_.size());
    emit(a64::adrp, a64::constants);
  }

  std::size_t end_kernel(int slots, int stack_bytes) override {
    emit(a64::add_immediate, a64::sp, a64::frame);
    for (int i = 0; i < 8; i += 2) pair(a64::ldp_d, 8 + i, 9 + i, 16 + 8 * i);
    pair(a64::ldp_after, a64::frame, a64::link, saved_bytes);
    emit(a64::ret);
    const int size = (8 * slots + stack_bytes + 15) / 16 * 16;
    words_[frame_size_at_] |= a64::field(size >> 12, 10, 12);
    words_[frame_size_at_ + 1] |= a64::field(size, 10, 12);
    constexpr std::size_t reach_of_a_jump = 1 << 18;
    if (words_.size() - kernel_at_ >= reach_of_a_jump)
      fail("compile: a region is too long for machine code; set GYRE_GENERATE_CODE=0 in the environment");
    return kernel_at_ * sizeof(a64::Word);
  }

  std::span<const std::byte> finish() override {
    constexpr std::size_t page_words = 1024;
    const std::size_t page = (words_.size() + page_words - 1) / page_words;
    for (const auto& [at, label] : jumps_) words_[at] |= a64::field(labels_[label] - at, 5, 19);
    for (const std::size_t at : constants_wanted_at_) {
      const auto pages = static_cast<std::int64_t>(page - at / page_words);
      words_[at] |= a64::field(pages, 29, 2) | a64::field(pages >> 2, 5, 19);
    }
    words_.resize(page * page_words);
    words_.insert(words_.end(), constants().begin(), constants().end());
    return std::as_bytes(std::span(words_));
  }

  void set(Place to, std::int64_t value) override {
    set_register(register_for(to), value);
    keep(to);
  }
  void copy(Place to, Place from) override {
    emit(a64::add_immediate, register_for(to), fetch(from));
    keep(to);
  }
  void load(Place to, int base_register, std::int64_t bytes) override {
    access(a64::ldr_x, register_for(to), base_register, bytes);
    keep(to);
  }
  void add(Place to, std::int64_t amount) override {
    const int reg = fetch(to);
    add_to(reg, reg, amount);
    keep(to);
  }
  void add_product(Place to, std::int64_t factor, Place a, std::optional<Place> b) override {
    const auto scale_by = [&](Place place) {
      emit(a64::madd | a64::field(a64::zero, 10, 5), a64::second, a64::second, fetch(place));
    };
    set_register(a64::second, factor);
    scale_by(a);
    if (b) scale_by(*b);
    const int reg = fetch(to);
    emit(a64::add_extended, reg, reg, a64::second);
    keep(to);
  }
  void point_at_stack(int reg) override { emit(a64::add_immediate, reg, a64::sp); }

  int new_label() override {
    labels_.emplace_back();
    return static_cast<int>(labels_.size()) - 1;
  }
  void bind(int label) override { labels_[label] = std::ssize(words_); }
  void jump_if(Place a, Condition condition, int b, int label) override {
    emit(a64::subs_immediate | a64::field(b, 10, 12), a64::zero, fetch(a));
    jump(condition == Condition::less ? a64::b_lt : a64::b_ge, label);
  }
  void count_down(Place counter, int label) override {
    const int reg = fetch(counter);
    emit(a64::subs_immediate | a64::field(1, 10, 12), reg, reg);
    keep(counter);
    jump(a64::b_ne, label);
  }

  void zero_vector(int to) override { emit(a64::movi_0, to); }
  void copy_vector(int to, int from) override {
    if (to != from) emit(a64::orr, to, from, from);
  }
  void load_vector(int to, const Memory& from, int lanes) override {
    if (lanes == 1) return emit(a64::ld1r, to, address_of(from, 0));
    access(lanes == 2 ? a64::ldr_d : a64::ldr_q, to, base_of(from), from.bytes);
  }
  void store_vector(const Memory& to, int from, int lanes) override {
    access(lanes == 1 ? a64::str_s : lanes < 4 ? a64::str_d : a64::str_q, from, base_of(to), to.bytes);
    if (lanes == 3) emit(a64::st1_lane_2, from, address_of(to, 2));
  }

  void unary(const VectorInstruction& instruction, int out, int a) override {
    if (instruction.op == VectorOp::shift_left)
      return emit(a64::shl | a64::field(instruction.immediate, 16, 5), out, a);
    if (instruction.op == VectorOp::swap_lanes)
      return instruction.immediate == 1 ? emit(a64::rev64, out, a) : emit(a64::ext_8, out, a, a);
    if (instruction.op != VectorOp::is_nan) return emit(a64::opcode_of(instruction.op), out, a);
    emit(a64::fcmeq, out, a, a);
    emit(a64::mvn, out, out);
  }
  void binary(VectorOp op, int out, int a, const VectorOperand& b) override { emit(a64::opcode_of(op), out, a, b.reg); }
  void multiply_add(MultiplyAddForm /*form*/, bool is_negated, int out, int a, const VectorOperand& b) override {
    emit(is_negated ? a64::fmls : a64::fmla, out, a, b.reg);
  }
  /// Each of the three instructions overwrites another of the operands.
  void blend(int out, int no, int yes, int mask) override {
    if (out == no) return emit(a64::bit, out, yes, mask);
    if (out == yes) return emit(a64::bif, out, no, mask);
    copy_vector(out, mask);
    emit(a64::bsl, out, yes, no);
  }

 private:
  /// The frame pointer, the return address, and d8 to d15, which are the caller's.
  static constexpr int saved_bytes = 80;

  void emit(a64::Word opcode, int d = 0, int n = 0, int m = 0) {
    words_.push_back(opcode | a64::field(d, 0, 5) | a64::field(n, 5, 5) | a64::field(m, 16, 5));
  }
  void pair(a64::Word opcode, int first, int second, int bytes) {
    emit(opcode | a64::field(second, 10, 5) | a64::field(bytes / 8, 15, 7), first, a64::sp);
  }
  void jump(a64::Word opcode, int label) {
    jumps_.emplace_back(std::ssize(words_), label);
    emit(opcode);
  }

  void set_register(int reg, std::int64_t value) {
    for (int part = 0; part < 4; ++part) {
      const a64::Word bits = a64::field(value >> (16 * part), 5, 16);
      if (part == 0 || bits != 0) emit((part == 0 ? a64::movz : a64::movk) | a64::field(part, 21, 2) | bits, reg);
    }
  }

  void add_to(int to, int from, std::int64_t amount) {
    const std::int64_t size = std::abs(amount);
    if (size >= 1 << 24) {
      set_register(a64::temporary, amount);
      return emit(a64::add_extended, to, from, a64::temporary);
    }
    const a64::Word opcode = amount < 0 ? a64::sub_immediate : a64::add_immediate;
    if (size >= 1 << 12) emit(opcode | a64::shifted | a64::field(size >> 12, 10, 12), to, std::exchange(from, to));
    if (size % (1 << 12) != 0 || from != to) emit(opcode | a64::field(size, 10, 12), to, from);
  }

  void access(const a64::Access& kind, int reg, int base, std::int64_t bytes) {
    if (bytes >= 0 && bytes % kind.size == 0 && bytes / kind.size < 1 << 12)
      return emit(kind.opcode | a64::field(bytes / kind.size, 10, 12), reg, base);
    if (std::abs(bytes) < 1 << 8) return emit((kind.opcode & ~a64::scaled) | a64::field(bytes, 12, 9), reg, base);
    add_to(a64::temporary, base, bytes);
    emit(kind.opcode, reg, a64::temporary);
  }

  // A slot's value passes through a register: `fetch` or `register_for` gives that, and `keep` writes it back.
  static int register_for(Place place) { return place.slot == 0 ? place.reg : a64::first; }
  int fetch(Place place) {
    if (place.slot == 0) return place.reg;
    access(a64::ldr_x, a64::first, a64::frame, std::int64_t{-8} * place.slot);
    return a64::first;
  }
  void keep(Place place) {
    if (place.slot != 0) access(a64::str_x, a64::first, a64::frame, std::int64_t{-8} * place.slot);
  }

  int base_of(const Memory& memory) {
    if (memory.base == Memory::Base::pointer) return fetch(memory.pointer);
    return memory.base == Memory::Base::stack ? a64::sp : a64::constants;
  }
  /// For the instructions that take no offset.
  int address_of(const Memory& memory, std::int64_t lane) {
    const int base = base_of(memory);
    const std::int64_t bytes = memory.bytes + lane * float_bytes;
    if (bytes != 0) add_to(a64::temporary, base, bytes);
    return bytes != 0 ? a64::temporary : base;
  }

  std::vector<a64::Word> words_;
  std::vector<std::int64_t> labels_;
  std::vector<std::pair<std::int64_t, int>> jumps_;
  std::vector<std::size_t> constants_wanted_at_;
  std::size_t kernel_at_ = 0;
  std::size_t frame_size_at_ = 0;
};

}  // namespace

std::unique_ptr<Assembler> make_arm_assembler() { return std::make_unique<ArmAssembler>(); }

}  // namespace gyre::cpu
