// Register allocation and instruction selection for straight-line code. Loads and constants are not executed where they
// stand: each becomes a memory operand, or is fetched when first needed. When registers run out, the value that is
// needed last gives way, as in Belady's algorithm, and one that can be fetched again goes before one that must be
// spilled.
#include "runtime/cpu/codegen/register_allocation.hpp"

#include <algorithm>
#include <bit>

namespace gyre::cpu {
namespace {

bool commutes(VectorOp op) {
  return op == VectorOp::add || op == VectorOp::multiply || op == VectorOp::equal || op == VectorOp::integer_equal ||
         op == VectorOp::bit_and || op == VectorOp::bit_or || op == VectorOp::bit_xor;
}

class RegisterAllocator {
 public:
  RegisterAllocator(Assembler& assembler, const VectorCode& code, const VectorFrame& frame)
      : as_(assembler),
        traits_(assembler.traits()),
        code_(code),
        frame_(frame),
        users_(code.users()),
        values_(code.size()),
        holders_(traits_.vector_registers, -1) {}

  int write() {
    for (now_ = 0; now_ < code_.size(); ++now_) {
      const VectorInstruction& instruction = code_[now_];
      if (instruction.op == VectorOp::reserved) {
        values_[now_].reg = static_cast<int>(instruction.immediate);
      } else if (instruction.is_source()) {
        values_[now_].can_be_fetched = true;
        if (instruction.target >= 0) fetch(now_, instruction.target);
      } else if (instruction.has_effect() || !users_[now_].empty()) {
        write(instruction);
      }
    }
    return spills_ * traits_.lanes * float_bytes;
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

  /// A short line is loaded at its own size, so that the load can take it straight from the store that wrote it.
  int lanes_to_load(int value) const {
    const int lanes = code_[value].address.lanes;
    return values_[value].spill < 0 && std::has_single_bit(static_cast<unsigned>(lanes)) ? lanes : traits_.lanes;
  }

  Memory locate(const VectorAddress& address) const {
    return {Memory::Base::pointer, address.offset * float_bytes, frame_.pointers[address.pointer]};
  }

  Memory memory_of(int value) {
    const VectorInstruction& source = code_[value];
    if (values_[value].spill >= 0)
      return {Memory::Base::stack, frame_.spill_offset + values_[value].spill * traits_.lanes * float_bytes};
    if (source.op == VectorOp::load) return locate(source.address);
    return source.op == VectorOp::constant ? as_.constant(source.immediate, traits_.lanes)
                                           : as_.constant(~0U, static_cast<int>(source.immediate));
  }

  void fetch(int value, int to) {
    if (code_[value].op == VectorOp::constant && code_[value].immediate == 0) return as_.zero_vector(to);
    as_.load_vector(to, memory_of(value), lanes_to_load(value));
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
      as_.store_vector(memory_of(victim), reg, traits_.lanes);
    }
    release(victim);
    return reg;
  }

  int in_register(int value) {
    if (values_[value].reg < 0) {
      const int reg = take_register();
      fetch(value, reg);
      holders_[reg] = value;
      values_[value].reg = reg;
    }
    return values_[value].reg;
  }

  /// A value that is needed again is fetched only if that leaves registers for others.
  bool stays_in_memory(int value) const {
    const int wanted = code_[value].op == VectorOp::load ? 2 : 3;
    return traits_.has_memory_operands && values_[value].reg < 0 && lanes_to_load(value) == traits_.lanes &&
           (dies(value) || free_registers() < wanted);
  }

  VectorOperand as_operand(int value) {
    return stays_in_memory(value) ? VectorOperand{-1, memory_of(value)} : VectorOperand{in_register(value)};
  }

  /// Frees the registers of the operands that are needed no more, and gives the result one.
  int result_register(int preferred = -1) {
    for (const int operand : code_[now_].operands) {
      if (operand >= 0 && dies(operand)) release(operand);
    }
    const int reg = code_[now_].target >= 0 ? code_[now_].target : preferred >= 0 ? preferred : take_register();
    if (reg >= frame_.reserved) holders_[reg] = now_;
    values_[now_].reg = reg;
    return reg;
  }

  void write(const VectorInstruction& instruction) {
    const auto [a, b, c] = instruction.operands;
    if (instruction.op == VectorOp::store) return write_store(instruction);
    if (instruction.op == VectorOp::multiply_add || instruction.op == VectorOp::negated_multiply_add)
      return write_multiply_add(a, b, c, instruction.op == VectorOp::negated_multiply_add);
    if (instruction.op == VectorOp::blend) {
      const std::array<int, 3> in{in_register(a), in_register(b), in_register(c)};
      as_.blend(result_register(), in[0], in[1], in[2]);
    } else if (b >= 0) {
      const bool is_swapped = commutes(instruction.op) && stays_in_memory(a);
      const int first = in_register(is_swapped ? b : a);
      const VectorOperand second = as_operand(is_swapped ? a : b);
      as_.binary(instruction.op, result_register(), first, second);
    } else {
      const int in = in_register(a);
      as_.unary(instruction, result_register(), in);
    }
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
    const bool replaces_addend = !traits_.has_memory_operands || rank(c) >= rank(a);
    const int replaced = replaces_addend ? c : a;
    // The second of the other two may be in memory.
    std::array<int, 2> others = replaces_addend ? std::array{a, b} : std::array{b, c};
    const bool is_swapped = stays_in_memory(others[0]);
    if (is_swapped) std::swap(others[0], others[1]);
    const int first = in_register(others[0]);
    const VectorOperand second = as_operand(others[1]);
    int reg = values_[replaced].reg;
    if (!is_spare(replaced)) {
      reg = target >= 0 ? target : take_register();
      if (values_[replaced].reg >= 0) {
        as_.copy_vector(reg, values_[replaced].reg);
      } else {
        fetch(replaced, reg);
      }
    }
    const MultiplyAddForm form = replaces_addend ? MultiplyAddForm::accumulates
                                 : is_swapped    ? MultiplyAddForm::scales_by_second
                                                 : MultiplyAddForm::scales_by_first;
    as_.multiply_add(form, is_negated, result_register(reg), first, second);
  }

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
    as_.store_vector(locate(store.address), in_register(value), store.address.lanes);
    if (dies(value)) release(value);
  }

  Assembler& as_;
  const Assembler::Traits& traits_;
  const VectorCode& code_;
  const VectorFrame& frame_;
  std::vector<std::vector<int>> users_;
  std::vector<Value> values_;
  /// The value in each register, or -1.
  std::vector<int> holders_;
  int now_ = 0;
  int spills_ = 0;
};

}  // namespace

int write_vector_code(Assembler& assembler, const VectorCode& code, const VectorFrame& frame) {
  return RegisterAllocator(assembler, code, frame).write();
}

}  // namespace gyre::cpu
