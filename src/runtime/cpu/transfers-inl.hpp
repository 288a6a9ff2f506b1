// Compiled once for each vector target, so it has Highway's include guard and not `#pragma once`.
#if defined(GYRE_RUNTIME_CPU_TRANSFERS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GYRE_RUNTIME_CPU_TRANSFERS_INL_HPP
#undef GYRE_RUNTIME_CPU_TRANSFERS_INL_HPP
#else
#define GYRE_RUNTIME_CPU_TRANSFERS_INL_HPP
#endif

#include <cstring>

#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {

HWY_INLINE void copy_words(float* to, std::int64_t to_step, const float* from, std::int64_t from_step,
                           std::int64_t width) {
  const Floats d;
  if (width == 1 || to_step != 1 || from_step != 1) {
    for (std::int64_t i = 0; i < width; ++i) std::memcpy(to + i * to_step, from + i * from_step, sizeof(float));
    return;
  }
  std::int64_t i = 0;
  for (; i + lanes <= width; i += lanes) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
  if (i < width) store_first(hn::LoadU(d, from + i), d, width - i, to + i);
}

template <bool Stores>
HWY_INLINE void convert_booleans(float* words, std::uint8_t* flags, std::int64_t step, std::int64_t width) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const hn::Rebind<std::uint8_t, Floats> d8;
  std::int64_t i = 0;
  for (; step == 1 && i + lanes <= width; i += lanes) {
    if constexpr (Stores) {
      hn::StoreU(hn::DemoteTo(d8, hn::ConvertTo(di, hn::LoadU(d, words + i))), d8, flags + i);
    } else {
      hn::StoreU(hn::ConvertTo(d, hn::PromoteTo(di, hn::LoadU(d8, flags + i))), d, words + i);
    }
  }
  for (; i < width; ++i) {
    if constexpr (Stores) {
      flags[i * step] = words[i] != 0 ? 1 : 0;
    } else {
      words[i] = flags[i * step];
    }
  }
}

/// A load or a store between `out` and the tensor.
template <bool Stores>
void transfer(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const TensorSide side = call.tensor;
  const RowMap map = *side.map;
  const Lines own = call.out;
  const std::int64_t width = call.width;
  const std::int64_t lines = call.lines;
  float* words = own.at(cursor);
  for (std::int64_t i = cursor; i < cursor + rows; ++i, words += own.row_stride) {
    const std::int64_t row = map.steps != nullptr ? map.rows[i] : map.first_row + i;
    std::int64_t step = map.steps != nullptr ? map.steps[i] : 0;
    auto* tensor = reinterpret_cast<float*>(side.data);
    if (!Stores && side.initial != nullptr) {
      const bool is_first = step == (side.first_is_last ? map.lengths[row] - 1 : 0);
      if (is_first) tensor = const_cast<float*>(side.initial);
      step = is_first ? 0 : step + (side.first_is_last ? 1 : -1);
    }
    std::int64_t offset = step * side.step_stride + row * side.row_stride;
    for (std::int64_t line = 0; line < lines; ++line, offset += side.line_stride) {
      float* here = words + line * own.stride;
      if (side.is_boolean) {
        convert_booleans<Stores>(here, reinterpret_cast<std::uint8_t*>(side.data) + offset, side.column_stride, width);
      } else if constexpr (Stores) {
        copy_words(tensor + offset, side.column_stride, here, 1, width);
      } else {
        copy_words(here, 1, tensor + offset, side.column_stride, width);
      }
    }
  }
}

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
