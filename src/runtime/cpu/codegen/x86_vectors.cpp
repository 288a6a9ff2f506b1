// Register allocation and instruction selection for straight-line code. Loads and constants are not executed where they
// stand: each becomes a memory operand, or is fetched when first needed. When registers run out, the value that is
// needed last gives way, as in Belady's algorithm, and one that can be fetched again goes before one that must be
// spilled.
#ifdef GYRE_GENERATES_CODE

#include "runtime/cpu/codegen/x86_vectors.hpp"

#include <algorithm>

namespace gyre::cpu {

namespace {

constexpr int vector_bytes = 4 * code_lanes;
constexpr std::uint8_t round_down = 0x09;

using Xbyak::Address;
using Xbyak::Ymm;

bool commutes(VectorOp op) {
  return op == VectorOp::add || op == VectorOp::multiply || op == VectorOp::equal || op == VectorOp::unordered ||
         op == VectorOp::integer_equal || op == VectorOp::bit_and || op == VectorOp::bit_or || op == VectorOp::bit_xor;
}

/// `integer_less` takes its operands the other way round.
void emit_binary(Assembler& as, const VectorInstruction& instruction, const Ymm& out, const Ymm& a,
                 const Xbyak::Operand& b) {
  const auto control = static_cast<std::uint8_t>(instruction.immediate);
  switch (instruction.op) {
    case VectorOp::add:
      return as.vaddps(out, a, b);
    case VectorOp::subtract:
      return as.vsubps(out, a, b);
    case VectorOp::multiply:
      return as.vmulps(out, a, b);
    case VectorOp::divide:
      return as.vdivps(out, a, b);
    case VectorOp::minimum:
      return as.vminps(out, a, b);
    case VectorOp::maximum:
      return as.vmaxps(out, a, b);
    case VectorOp::less:
      return as.vcmplt_oqps(out, a, b);
    case VectorOp::less_equal:
      return as.vcmple_oqps(out, a, b);
    case VectorOp::equal:
      return as.vcmpeqps(out, a, b);
    case VectorOp::unordered:
      return as.vcmpunordps(out, a, b);
    case VectorOp::integer_less:
      return as.vpcmpgtd(out, a, b);
    case VectorOp::integer_equal:
      return as.vpcmpeqd(out, a, b);
    case VectorOp::bit_and:
      return as.vandps(out, a, b);
    case VectorOp::bit_or:
      return as.vorps(out, a, b);
    case VectorOp::bit_xor:
      return as.vxorps(out, a, b);
    case VectorOp::shufps:
      return as.vshufps(out, a, b, control);
    default:
      return as.vperm2f128(out, a, b, control);
  }
}

}  // namespace

class VectorWriter::Allocator {
 public:
  Allocator(VectorWriter& writer, const VectorCode& code, const Frame& frame)
      : writer_(writer),
        as_(writer.assembler_),
        code_(code),
        frame_(frame),
        users_(code.users()),
        values_(code.size()) {
    holders_.fill(-1);
  }

  int write() {
    for (now_ = 0; now_ < code_.size(); ++now_) {
      const VectorInstruction& instruction = code_[now_];
      if (instruction.op == VectorOp::reserved) {
        values_[now_].reg = static_cast<int>(instruction.immediate);
      } else if (instruction.is_source()) {
        values_[now_].can_be_fetched = true;
        if (instruction.target >= 0) fetch(now_, Ymm(instruction.target));
      } else if (instruction.has_effect() || !users_[now_].empty()) {
        write(instruction);
      }
    }
    return spills_ * vector_bytes;
  }

 private:
  struct Value {
    int reg = -1;
    /// From its address, or from its place on the stack.
    bool can_be_fetched = false;
    int spill = -1;
  };

  int next_use(int value) const { return *std::ranges::lower_bound(users_[value], now_); }
  bool dies(int value) const { return users_[value].back() <= now_; }
  int free_registers() const {
    return static_cast<int>(std::count(holders_.begin() + frame_.reserved, holders_.end(), -1));
  }

  /// Whether `memory_of` gives all of the value.
  bool is_whole_in_memory(int value) const {
    const VectorInstruction& source = code_[value];
    const int lanes = source.address.lanes;
    return values_[value].spill >= 0 || source.op != VectorOp::load || (lanes != 1 && lanes != 2 && lanes != 4);
  }

  Address memory_of(int value) {
    if (values_[value].spill >= 0)
      return as_.ptr[as_.rsp + (frame_.spill_offset + values_[value].spill * vector_bytes)];
    return code_[value].op == VectorOp::load ? frame_.locate(code_[value].address) : writer_.constant(code_[value]);
  }

  /// A short line is loaded at its own size, so that the load can take it straight from the store that wrote it.
  void fetch(int value, const Ymm& to) {
    const VectorInstruction& source = code_[value];
    if (source.op == VectorOp::constant && source.immediate == 0) {
      as_.vxorps(to, to, to);
    } else if (is_whole_in_memory(value)) {
      as_.vmovups(to, memory_of(value));
    } else if (source.address.lanes == 1) {
      as_.vbroadcastss(to, memory_of(value));
    } else if (source.address.lanes == 2) {
      as_.vbroadcastsd(to, memory_of(value));
    } else {
      as_.vbroadcastf128(to, memory_of(value));
    }
  }

  void release(int value) {
    if (values_[value].reg < frame_.reserved) return;
    holders_[values_[value].reg] = -1;
    values_[value].reg = -1;
  }

  /// Never takes the register of an operand of the present instruction.
  int take_register() {
    const auto free = std::find(holders_.begin() + frame_.reserved, holders_.end(), -1);
    if (free != holders_.end()) return static_cast<int>(free - holders_.begin());
    const int victim = *std::max_element(holders_.begin() + frame_.reserved, holders_.end(), [&](int a, int b) {
      const auto rank = [&](int x) { return std::tuple(next_use(x) > now_, values_[x].can_be_fetched, next_use(x)); };
      return rank(a) < rank(b);
    });
    const int reg = values_[victim].reg;
    if (!values_[victim].can_be_fetched) {
      values_[victim].spill = spills_++;
      values_[victim].can_be_fetched = true;
      as_.vmovups(memory_of(victim), Ymm(reg));
    }
    release(victim);
    return reg;
  }

  Ymm in_register(int value) {
    if (values_[value].reg < 0) {
      const int reg = take_register();
      fetch(value, Ymm(reg));
      holders_[reg] = value;
      values_[value].reg = reg;
    }
    return Ymm(values_[value].reg);
  }

  /// A value that is needed again is fetched only if that leaves registers for others.
  bool stays_in_memory(int value) const {
    const int wanted = code_[value].op == VectorOp::load ? 2 : 3;
    return values_[value].reg < 0 && is_whole_in_memory(value) && (dies(value) || free_registers() < wanted);
  }

  /// Frees the registers of the operands that are needed no more, and gives the result one.
  Ymm result_register(int preferred = -1) {
    for (const int operand : code_[now_].operands) {
      if (operand >= 0 && dies(operand)) release(operand);
    }
    const int reg = code_[now_].target >= 0 ? code_[now_].target : preferred >= 0 ? preferred : take_register();
    if (reg >= frame_.reserved) holders_[reg] = now_;
    values_[now_].reg = reg;
    return Ymm(reg);
  }

  void write(const VectorInstruction& instruction) {
    const auto [a, b, c] = instruction.operands;
    if (instruction.op == VectorOp::store) return write_store(instruction);
    if (instruction.op == VectorOp::multiply_add || instruction.op == VectorOp::negated_multiply_add)
      return write_multiply_add(a, b, c, instruction.op == VectorOp::negated_multiply_add);
    if (instruction.op == VectorOp::blend) {
      const std::array<Ymm, 3> in{in_register(a), in_register(b), in_register(c)};
      as_.vblendvps(result_register(), in[0], in[1], in[2]);
    } else if (b >= 0) {
      const bool is_reversed = instruction.op == VectorOp::integer_less;
      write_binary(is_reversed ? b : a, is_reversed ? a : b);
    } else {
      const Ymm in = in_register(a);
      const Ymm out = result_register();
      if (instruction.op == VectorOp::square_root) as_.vsqrtps(out, in);
      if (instruction.op == VectorOp::floor) as_.vroundps(out, in, round_down);
      if (instruction.op == VectorOp::shift_left) as_.vpslld(out, in, static_cast<std::uint8_t>(instruction.immediate));
      if (instruction.op == VectorOp::integer_to_float) as_.vcvtdq2ps(out, in);
    }
  }

  void write_binary(int a, int b) {
    if (commutes(code_[now_].op) && stays_in_memory(a)) std::swap(a, b);
    const Ymm first = in_register(a);
    if (stays_in_memory(b)) {
      const Ymm out = result_register();
      return emit_binary(as_, code_[now_], out, first, memory_of(b));
    }
    const Ymm second = in_register(b);
    emit_binary(as_, code_[now_], result_register(), first, second);
  }

  /// The instruction overwrites one of its operands: one that is needed no more, or else a fresh copy of one.
  void write_multiply_add(int a, int b, int c, bool is_negated) {
    const int target = code_[now_].target;
    const auto is_spare = [&](int x) {
      return target >= 0 ? values_[x].reg == target : values_[x].reg >= frame_.reserved && dies(x);
    };
    const auto rank = [&](int x) {
      if (is_spare(x)) return 3;
      return values_[x].reg >= 0 ? 0 : stays_in_memory(x) && (x != c || dies(x)) ? 2 : dies(x) ? 2 : 1;
    };
    if (rank(b) > rank(a)) std::swap(a, b);
    const bool replaces_addend = rank(c) >= rank(a);
    const int replaced = replaces_addend ? c : a;
    // The second of the other two may be in memory.
    std::array<int, 2> others = replaces_addend ? std::array{a, b} : std::array{b, c};
    const bool is_swapped = stays_in_memory(others[0]);
    if (is_swapped) std::swap(others[0], others[1]);
    const Ymm first = in_register(others[0]);
    const bool is_in_memory = stays_in_memory(others[1]);
    const Ymm second = is_in_memory ? first : in_register(others[1]);
    int reg = values_[replaced].reg;
    if (!is_spare(replaced)) {
      reg = target >= 0 ? target : take_register();
      if (values_[replaced].reg >= 0) {
        as_.vmovaps(Ymm(reg), Ymm(values_[replaced].reg));
      } else {
        fetch(replaced, Ymm(reg));
      }
    }
    const Ymm out = result_register(reg);
    const auto emit = [&](const Xbyak::Operand& last) {
      if (replaces_addend) return is_negated ? as_.vfnmadd231ps(out, first, last) : as_.vfmadd231ps(out, first, last);
      if (is_swapped) return is_negated ? as_.vfnmadd132ps(out, first, last) : as_.vfmadd132ps(out, first, last);
      return is_negated ? as_.vfnmadd213ps(out, first, last) : as_.vfmadd213ps(out, first, last);
    };
    return is_in_memory ? emit(memory_of(others[1])) : emit(second);
  }

  /// Touches no memory past the last lane.
  void write_store(const VectorInstruction& store) {
    for (int earlier = 0; earlier < now_; ++earlier) {
      const VectorInstruction& load = code_[earlier];
      if (load.op != VectorOp::load || load.address != store.address || users_[earlier].empty() || dies(earlier) ||
          values_[earlier].spill >= 0) {
        continue;
      }
      in_register(earlier);
      values_[earlier].can_be_fetched = false;
    }
    const int value = store.operands[0];
    const Ymm whole = in_register(value);
    const int lanes = store.address.lanes;
    const Xbyak::Xmm part = lanes > 4 && lanes < code_lanes ? Xbyak::Xmm(take_register()) : Xbyak::Xmm(whole.getIdx());
    const Address to = frame_.locate(store.address);
    if (lanes == code_lanes) {
      as_.vmovups(to, whole);
    } else {
      if (lanes >= 4) as_.vmovups(to, Xbyak::Xmm(whole.getIdx()));
      if (lanes > 4) as_.vextractf128(part, whole, 1);
      const Address rest = as_.ptr[to.getRegExp() + (lanes >= 4 ? 16 : 0)];
      if (lanes % 4 == 1) as_.vmovss(rest, part);
      if (lanes % 4 >= 2) as_.vmovlps(rest, part);
      if (lanes % 4 == 3) as_.vextractps(as_.ptr[rest.getRegExp() + 8], part, 2);
    }
    if (dies(value)) release(value);
  }

  VectorWriter& writer_;
  Assembler& as_;
  const VectorCode& code_;
  const Frame& frame_;
  std::vector<std::vector<int>> users_;
  std::vector<Value> values_;
  /// The value in each register, or -1.
  std::array<int, vector_registers> holders_{};
  int now_ = 0;
  int spills_ = 0;
};

int VectorWriter::write(const VectorCode& code, const Frame& frame) { return Allocator(*this, code, frame).write(); }

Xbyak::Address VectorWriter::constant(const VectorInstruction& source) {
  std::array<std::uint32_t, code_lanes> bits{};
  if (source.op == VectorOp::constant) {
    bits.fill(source.immediate);
  } else {
    std::fill_n(bits.begin(), source.immediate, ~0U);
  }
  return assembler_.ptr[assembler_.rip + constants_[bits]];
}

void VectorWriter::write_constants() {
  assembler_.align(vector_bytes);
  for (auto& [bits, label] : constants_) {
    assembler_.L(label);
    for (const std::uint32_t lane : bits) assembler_.dd(lane);
  }
}

}  // namespace gyre::cpu

#endif
