#pragma once

#include <bit>

#include "runtime/cpu/codegen/vector_code.hpp"

// The part of Highway's interface that the vector functions use, as operations that append to a `VectorCode`. So a
// function such as `exp` is defined once, for the kernels and for generated code.
namespace gyre::cpu::tracing {

/// A vector or a mask.
struct Traced {
  VectorCode* code = nullptr;
  /// Negative if some function on its way cannot be traced.
  int value = -1;
  bool is_integer = false;
};

struct FloatTag {
  VectorCode* code;
};
struct IntegerTag {};

template <class Tag>
using Vec = Traced;
template <class Tag>
using RebindToSigned = IntegerTag;

inline Traced append(VectorOp op, std::initializer_list<Traced> operands, std::uint32_t immediate = 0) {
  VectorInstruction instruction{.op = op, .immediate = immediate};
  std::size_t next = 0;
  for (const Traced& operand : operands) {
    if (operand.value < 0) return {};
    instruction.operands[next++] = operand.value;
  }
  VectorCode* code = operands.begin()->code;
  return {code, code->add(instruction)};
}

inline Traced bits_like(Traced other, std::uint32_t bits) {
  return other.value < 0 ? Traced() : Traced{other.code, other.code->constant(bits)};
}

constexpr std::uint32_t sign_bit = 1U << 31;

inline Traced Set(FloatTag d, float x) { return {d.code, d.code->constant(std::bit_cast<std::uint32_t>(x))}; }
inline Traced Zero(FloatTag d) { return Set(d, 0); }
inline Traced BitCast(FloatTag /*d*/, Traced a) { return {a.code, a.value, false}; }
inline Traced BitCast(IntegerTag /*d*/, Traced a) { return {a.code, a.value, true}; }
inline Traced RebindMask(FloatTag /*d*/, Traced mask) { return mask; }
inline Traced ConvertTo(FloatTag /*d*/, Traced a) { return append(VectorOp::integer_to_float, {a}); }

inline Traced Add(Traced a, Traced b) { return append(VectorOp::add, {a, b}); }
inline Traced Sub(Traced a, Traced b) { return append(VectorOp::subtract, {a, b}); }
inline Traced Mul(Traced a, Traced b) { return append(VectorOp::multiply, {a, b}); }
inline Traced Div(Traced a, Traced b) { return append(VectorOp::divide, {a, b}); }
inline Traced Min(Traced a, Traced b) { return append(VectorOp::minimum, {a, b}); }
inline Traced Max(Traced a, Traced b) { return append(VectorOp::maximum, {a, b}); }
inline Traced Sqrt(Traced a) { return append(VectorOp::square_root, {a}); }
inline Traced Floor(Traced a) { return append(VectorOp::floor, {a}); }
inline Traced MulAdd(Traced a, Traced b, Traced c) { return append(VectorOp::multiply_add, {a, b, c}); }
inline Traced NegMulAdd(Traced a, Traced b, Traced c) { return append(VectorOp::negated_multiply_add, {a, b, c}); }

inline Traced And(Traced a, Traced b) { return append(VectorOp::bit_and, {a, b}); }
inline Traced Or(Traced a, Traced b) { return append(VectorOp::bit_or, {a, b}); }
inline Traced Not(Traced a) { return append(VectorOp::bit_xor, {a, bits_like(a, ~0U)}); }
inline Traced Neg(Traced a) { return append(VectorOp::bit_xor, {a, bits_like(a, sign_bit)}); }
inline Traced Abs(Traced a) { return And(a, bits_like(a, ~sign_bit)); }
inline Traced CopySign(Traced magnitude, Traced sign) {
  return Or(Abs(magnitude), And(sign, bits_like(sign, sign_bit)));
}
template <int Bits>
Traced ShiftLeft(Traced a) {
  return append(VectorOp::shift_left, {a}, Bits);
}

inline Traced Gt(Traced a, Traced b) {
  return append(a.is_integer ? VectorOp::integer_greater : VectorOp::greater, {a, b});
}
inline Traced Lt(Traced a, Traced b) { return Gt(b, a); }
inline Traced Le(Traced a, Traced b) { return append(VectorOp::greater_equal, {b, a}); }
inline Traced Eq(Traced a, Traced b) {
  return append(a.is_integer ? VectorOp::integer_equal : VectorOp::equal, {a, b});
}
inline Traced IsNaN(Traced a) { return append(VectorOp::is_nan, {a}); }
inline Traced IfThenElse(Traced mask, Traced yes, Traced no) { return append(VectorOp::blend, {no, yes, mask}); }
inline Traced IfThenElseZero(Traced mask, Traced yes) { return And(mask, yes); }

}  // namespace gyre::cpu::tracing
