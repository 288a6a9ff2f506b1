// The instructions that only compute a register from registers.
#include <bit>
#include <cfenv>
#include <cmath>

#include "instruction.hpp"

namespace gyre::simulator {
namespace {

using Function = Instruction::Function;
using Signed = std::int64_t;
__extension__ using Wide = unsigned __int128;

// The sources of an instruction, numbered from 1.
struct Sources {
  const Instruction& i;
  Word* registers;

  Word raw(int index) const { return i.operand(index, registers); }
  Word operator[](int index) const { return i.type.extend(raw(index)); }
  Wide wide(int index) const {
    return i.type.is_signed ? static_cast<Wide>(static_cast<Signed>((*this)[index])) : (*this)[index];
  }
  Word low() const { return raw(1) * raw(2); }
  Word high() const { return wide(1) * wide(2) >> i.type.bits; }
  Word shift(int index) const { return static_cast<std::uint32_t>(raw(index)); }
  Word ones(Word count) const { return count >= 64 ? ~Word{0} : (Word{1} << count) - 1; }
};

template <class F>
Function integer(F) {
  return [](const Instruction& i, Word* registers) -> Word { return F{}(Sources{i, registers}); };
}

template <class T>
T flushed(T value) {
  return std::fabs(value) < std::numeric_limits<T>::min() ? std::copysign(T{0}, value) : value;
}

// `.ftz` applies to floats only.
template <class T>
T real(const Instruction& i, Word bits) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<double>(bits);
  } else {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    return i.flush ? flushed(value) : value;
  }
}

template <class T>
Word result(const Instruction& i, T value) {
  if (i.saturate) value = value > 0 ? std::min(value, T{1}) : 0;
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<Word>(value);
  } else {
    return std::isnan(value) ? 0x7fffffff : std::bit_cast<std::uint32_t>(i.flush ? flushed(value) : value);
  }
}

template <class T, class F>
Word apply(const Instruction& i, Word* registers) {
  const auto source = [&](int index) { return real<T>(i, i.operand(index, registers)); };
  if constexpr (std::is_invocable_v<F, T>) {
    return result<T>(i, F{}(source(1)));
  } else if constexpr (std::is_invocable_v<F, T, T>) {
    return result<T>(i, F{}(source(1), source(2)));
  } else {
    return result<T>(i, F{}(source(1), source(2), source(3)));
  }
}

template <class F>
Function floating(const Instruction& i, F) {
  return i.type.bits == 32 ? apply<float, F> : apply<double, F>;
}

// Wraps `function` in the rounding that the opcode names, if that is not to nearest.
Function rounded(Opcode& op, Instruction& i, Function function) {
  op.take_one({"rn", "rni"});
  const int direction = op.take_one({"rz", "rm", "rp", "rzi", "rmi", "rpi"});
  if (direction < 0 || !function) return function;
  i.mode = direction % 3;
  i.unrounded = function;
  return [](const Instruction& self, Word* registers) {
    constexpr int kModes[] = {FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    std::fesetround(kModes[self.mode]);
    const Word value = self.unrounded(self, registers);
    std::fesetround(FE_TONEAREST);
    return value;
  };
}

// The rough reciprocals of doubles read and write only the upper half.
double upper_half(double value) { return flushed(std::bit_cast<double>(std::bit_cast<Word>(value) >> 32 << 32)); }

Function approximate(std::string_view name, const Instruction& i) {
  if (i.type.bits == 64 && i.flush) {
    if (name == "rcp") return floating(i, [](double a) { return upper_half(1 / upper_half(a)); });
    if (name == "rsqrt") return floating(i, [](double a) { return upper_half(1 / std::sqrt(upper_half(a))); });
  }
  if (name == "div") return floating(i, [](auto a, auto b) { return a * flushed(1 / b); });
  if (name == "rcp") return floating(i, [](auto a) { return 1 / a; });
  if (name == "sqrt") return floating(i, [](auto a) { return std::sqrt(a); });
  if (name == "rsqrt") return floating(i, [](double a) { return 1 / std::sqrt(a); });
  if (name == "ex2") return floating(i, [](auto a) { return std::exp2(a); });
  if (name == "lg2") return floating(i, [](auto a) { return std::log2(a); });
  if (name == "sin") return floating(i, [](auto a) { return std::sin(a); });
  if (name == "cos") return floating(i, [](auto a) { return std::cos(a); });
  if (name == "tanh") return floating(i, [](auto a) { return std::tanh(a); });
  return nullptr;
}

Function float_function(Opcode& op, const Instruction& i) {
  const std::string_view name = op.name;
  if (op.take("approx")) return approximate(name, i);
  if (name == "add") return floating(i, [](auto a, auto b) { return a + b; });
  if (name == "sub") return floating(i, [](auto a, auto b) { return a - b; });
  if (name == "mul") return floating(i, [](auto a, auto b) { return a * b; });
  if (name == "div") return floating(i, [](auto a, auto b) { return a / b; });
  if (name == "fma" || name == "mad") return floating(i, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  if (name == "rcp" || name == "sqrt") {
    return name == "rcp" ? floating(i, [](auto a) { return 1 / a; }) : approximate(name, i);
  }
  if (name == "abs") return floating(i, [](auto a) { return std::fabs(a); });
  if (name == "neg") return floating(i, [](auto a) { return -a; });
  if (name == "copysign") return floating(i, [](auto a, auto b) { return std::copysign(b, a); });
  if (name == "min") {
    return floating(i, [](auto a, auto b) { return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b; });
  }
  if (name == "max") {
    return floating(i, [](auto a, auto b) { return a > b || std::isnan(b) || (a == b && std::signbit(b)) ? a : b; });
  }
  return nullptr;
}

Word convert(Sources s) {
  const Instruction& i = s.i;
  if (!i.source.is_float) {
    const Word value = i.source.extend(s.raw(1));
    if (!i.type.is_float) return i.type.extend(value);
    const auto as = [&](auto number) {
      return i.type.bits == 32 ? result(i, static_cast<float>(number)) : result(i, static_cast<double>(number));
    };
    return i.source.is_signed ? as(static_cast<Signed>(value)) : as(value);
  }
  const double value = i.source.bits == 32 ? real<float>(i, s.raw(1)) : real<double>(i, s.raw(1));
  if (i.type.is_float) return i.type.bits == 32 ? result(i, static_cast<float>(value)) : result(i, value);
  const Word top = Word{1} << (i.type.bits - 1);
  if (std::isnan(value)) return i.source.bits == 64 || i.type.bits == 64 ? i.type.extend(top) : 0;
  const double whole = std::nearbyint(value), half = static_cast<double>(top);
  if (!i.type.is_signed) return whole <= 0 ? 0 : whole >= 2 * half ? top - 1 + top : static_cast<Word>(whole);
  return whole <= -half ? -top : whole >= half ? top - 1 : static_cast<Word>(static_cast<Signed>(whole));
}

Function conversion(Opcode& op, Instruction& i) {
  if (!i.source.bits || (i.saturate && !i.type.is_float && !i.source.is_float)) return nullptr;
  const bool to_whole = std::any_of(op.parts.begin(), op.parts.end(), [](auto part) { return part.ends_with('i'); });
  if (to_whole && i.type.is_float) return rounded(op, i, floating(i, [](auto a) { return std::nearbyint(a); }));
  return rounded(op, i, integer([](Sources s) { return convert(s); }));
}

// `mode` has a bit for each outcome that passes: less, equal, greater and unordered.
template <class T>
Word compare_floats(const Instruction& i, Word* registers) {
  const T a = real<T>(i, i.operand(1, registers)), b = real<T>(i, i.operand(2, registers));
  return i.mode >> (a < b ? 0 : a == b ? 1 : a > b ? 2 : 3) & 1;
}

Function comparison(Opcode& op, Instruction& i) {
  i.mode =
      1 + op.take_one({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (!i.mode || i.operands != 3) return nullptr;
  if (i.type.is_float) return i.type.bits == 32 ? compare_floats<float> : compare_floats<double>;
  return integer([](Sources s) { return s.i.mode >> (s.i.type.less(s[1], s[2]) ? 0 : s[1] == s[2] ? 1 : 2) & 1; });
}

// Packs several sources into one register, or unpacks one into `elements` of them.
Function move(const Instruction& i) {
  if (i.type.bits == 1) return integer([](Sources s) { return s[1]; });
  if (i.operands == 2) return integer([](Sources s) { return s.raw(1); });
  if (i.elements == 1) {
    return integer([](Sources s) {
      const int count = s.i.operands - 1, width = s.i.type.bits / count;
      Word value = 0;
      for (int part = 0; part < count; ++part) value |= (s.raw(part + 1) & s.ones(width)) << part * width;
      return value;
    });
  }
  return integer([](Sources s) {
    const Word value = s.raw(s.i.elements);
    for (int part = 1; part < s.i.elements; ++part) {
      s.registers[s.i.reg[part]] = value >> part * s.i.type.bits / s.i.elements;
    }
    return value;
  });
}

enum : std::uint8_t { kCarryIn = 1, kCarryOut = 2, kSubtract = 4 };

Word with_carry(Sources s, Word a, Word b) {
  const Wide left = a & s.ones(s.i.type.bits);
  const Wide right = Wide{b & s.ones(s.i.type.bits)} + (s.i.mode & kCarryIn ? s.registers[kCarry] : 0);
  const Wide total = s.i.mode & kSubtract ? left - right : left + right;
  if (s.i.mode & kCarryOut) s.registers[kCarry] = total >> s.i.type.bits & 1;
  return total;
}

Function carrying(Opcode& op, Instruction& i) {
  i.mode = (op.name.ends_with('c') ? kCarryIn : 0) | (op.take("cc") ? kCarryOut : 0) |
           (op.name.starts_with("sub") ? kSubtract : 0);
  if (op.take("lo")) return integer([](Sources s) { return with_carry(s, s.low(), s.raw(3)); });
  if (op.take("hi")) return integer([](Sources s) { return with_carry(s, s.high(), s.raw(3)); });
  return integer([](Sources s) { return with_carry(s, s.raw(1), s.raw(2)); });
}

Word quotient(Sources s) {
  if (s[2] == 0) throw Fault{"integer division by zero"};
  if (!s.i.type.is_signed) return s[1] / s[2];
  return s[2] == ~Word{0} ? -s[1] : static_cast<Signed>(s[1]) / static_cast<Signed>(s[2]);
}

Word shift_right(Sources s, Word count) {
  if (s.i.type.is_signed) return static_cast<Signed>(s[1]) >> std::min<Word>(count, 63);
  return count < 64 ? s[1] >> count : 0;
}

Word extract_bits(Sources s) {
  const Word length = s.raw(3) & 255, field = shift_right(s, s.raw(2) & 255);
  return length == 0 ? 0
                     : Type{static_cast<std::uint8_t>(std::min<Word>(length, 64)), s.i.type.is_signed}.extend(field);
}

Word insert_bits(Sources s) {
  const Word position = s.raw(3) & 255;
  if (position >= 64) return s[2];
  const Word field = s.ones(s.raw(4) & 255) << position;
  return (s[2] & ~field) | (s[1] << position & field);
}

Word reverse_bits(Sources s) {
  Word value = 0;
  for (int bit = 0; bit < s.i.type.bits; ++bit) value = value << 1 | (s[1] >> bit & 1);
  return value;
}

Word permute_bytes(Sources s) {
  Word value = 0;
  for (int byte = 0; byte < 4; ++byte) {
    const Word choice = s[3] >> 4 * byte, chosen = (s[2] << 32 | s[1]) >> 8 * (choice & 7) & 255;
    value |= (choice & 8 ? (chosen >> 7) * 255 : chosen) << 8 * byte;
  }
  return value;
}

// Of unsigned numbers: the two halves of the first source, times the two lowest bytes of the second.
Word dot_product(Sources s) { return (s[1] & 0xffff) * (s[2] & 255) + (s[1] >> 16) * (s[2] >> 8 & 255) + s[3]; }

Function bit_function(Opcode& op, Instruction& i) {
  const std::string_view name = op.name;
  if (name == "and") return integer([](Sources s) { return s[1] & s[2]; });
  if (name == "or") return integer([](Sources s) { return s[1] | s[2]; });
  if (name == "xor") return integer([](Sources s) { return s[1] ^ s[2]; });
  if (name == "not") return integer([](Sources s) { return s.i.type.extend(~s.raw(1)); });
  if (name == "shl") return integer([](Sources s) { return s.shift(2) < 64 ? s.raw(1) << s.shift(2) : 0; });
  if (name == "shr") return integer([](Sources s) { return shift_right(s, s.shift(2)); });
  if (name == "bfe") return integer([](Sources s) { return extract_bits(s); });
  if (name == "bfi") return integer([](Sources s) { return insert_bits(s); });
  if (name == "brev") return integer([](Sources s) { return reverse_bits(s); });
  if (name == "prmt") return integer([](Sources s) { return permute_bytes(s); });
  if (name == "popc") return integer([](Sources s) { return std::popcount(s[1]); });
  if (name == "clz") return integer([](Sources s) { return s.i.type.bits - std::bit_width(s[1]); });
  if (name == "bfind" && !i.type.is_signed) {
    if (!op.take("shiftamt")) return integer([](Sources s) { return std::bit_width(s[1]) - 1; });
    return integer([](Sources s) { return s[1] ? Word{s.i.type.bits} - std::bit_width(s[1]) : ~Word{0}; });
  }
  if (name == "shf" && op.take("wrap")) {
    if (op.take("l")) return integer([](Sources s) { return (s[2] << 32 | s[1]) << (s[3] & 31) >> 32; });
    if (op.take("r")) return integer([](Sources s) { return (s[2] << 32 | s[1]) >> (s[3] & 31); });
  }
  return nullptr;
}

Function integer_function(Opcode& op, Instruction& i) {
  const std::string_view name = op.name;
  if (name == "addc" || name == "subc" || name == "madc" || std::count(op.parts.begin(), op.parts.end(), "cc")) {
    return carrying(op, i);
  }
  if (name == "add") return integer([](Sources s) { return s.raw(1) + s.raw(2); });
  if (name == "sub") return integer([](Sources s) { return s.raw(1) - s.raw(2); });
  if (name == "mul" || name == "mad") {  // an absent operand is 0
    if (op.take("lo")) return integer([](Sources s) { return s.low() + s.raw(3); });
    if (op.take("hi")) return integer([](Sources s) { return s.high() + s.raw(3); });
    if (op.take("wide")) return integer([](Sources s) { return s[1] * s[2] + s.raw(3); });
  }
  if (name == "dp2a" && op.take("lo") && !i.type.is_signed && !i.source.is_signed) {
    return integer([](Sources s) { return dot_product(s); });
  }
  if (name == "div") return integer([](Sources s) { return quotient(s); });
  if (name == "rem") return integer([](Sources s) { return s[1] - quotient(s) * s[2]; });
  if (name == "neg") return integer([](Sources s) { return -s.raw(1); });
  if (name == "abs") return integer([](Sources s) { return s.i.type.less(s[1], 0) ? -s[1] : s[1]; });
  if (name == "min") return integer([](Sources s) { return s.i.type.less(s[1], s[2]) ? s[1] : s[2]; });
  if (name == "max") return integer([](Sources s) { return s.i.type.less(s[1], s[2]) ? s[2] : s[1]; });
  return bit_function(op, i);
}

Function function_for(Opcode& op, Instruction& i) {
  if (op.name == "mov") return move(i);
  if (op.name == "selp") return integer([](Sources s) { return s.raw(s.raw(3) & 1 ? 1 : 2); });
  i.flush = op.take("ftz");
  if (op.name == "setp") return comparison(op, i);
  if (op.name != "cvt" && !i.type.is_float) return integer_function(op, i);
  i.saturate = op.take("sat");
  return op.name == "cvt" ? conversion(op, i) : rounded(op, i, float_function(op, i));
}

}  // namespace

bool decode_arithmetic(Opcode& opcode, Instruction& instruction) {
  if (instruction.type.bits) instruction.compute = function_for(opcode, instruction);
  return instruction.compute != nullptr;
}

}  // namespace gyre::simulator
