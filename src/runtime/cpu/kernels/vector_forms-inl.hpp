// Compiled once for each vector target, so it has Highway's include guard and not `#pragma once`.
#if defined(GYRE_RUNTIME_CPU_KERNELS_VECTOR_FORMS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GYRE_RUNTIME_CPU_KERNELS_VECTOR_FORMS_INL_HPP
#undef GYRE_RUNTIME_CPU_KERNELS_VECTOR_FORMS_INL_HPP
#else
#define GYRE_RUNTIME_CPU_KERNELS_VECTOR_FORMS_INL_HPP
#endif

#include "core/ops/elementwise.hpp"
#include "runtime/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {

/// A lambda would not be compiled for the vector target, so each function is a struct.
template <const Op& Function, bool OnIntegers>
struct VectorForm;

#define GYRE_FORM(name, on_integers, operands, value)                                               \
  template <>                                                                                       \
  struct VectorForm<op::name, on_integers> {                                                        \
    static constexpr int arity = operands;                                                          \
    template <class D, class V>                                                                     \
    static HWY_INLINE V of([[maybe_unused]] D d, V a, [[maybe_unused]] V b, [[maybe_unused]] V c) { \
      return value;                                                                                 \
    }                                                                                               \
  };
#define GYRE_OP(name, arity, reference, simd, ...) GYRE_FORM(name, false, arity, simd)
#include "core/ops/elementwise.inc"
#define GYRE_OPERATOR GYRE_FORM
#include "runtime/cpu/kernels/vector_operators.inc"
#undef GYRE_FORM

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
