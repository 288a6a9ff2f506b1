// Compiled once for each vector target, so it has Highway's include guard and not `#pragma once`.
#if defined(GYRE_RUNTIME_CPU_KERNELS_TRANSFERS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GYRE_RUNTIME_CPU_KERNELS_TRANSFERS_INL_HPP
#undef GYRE_RUNTIME_CPU_KERNELS_TRANSFERS_INL_HPP
#else
#define GYRE_RUNTIME_CPU_KERNELS_TRANSFERS_INL_HPP
#endif

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/kernels/vector_math-inl.hpp"

// Loads and stores: copies between a tensor and a row program's buffer. A chunk holds only the rows that are active at
// each of its steps, so a load gathers and a store scatters, as the `RowMap` says.
HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {

HWY_INLINE void copy_words(float* to, std::int64_t to_stride, const float* from, std::int64_t from_stride,
                           std::int64_t width) {
  const Floats d;
  if (width == 1 || to_stride != 1 || from_stride != 1) {
    for (std::int64_t i = 0; i < width; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, sizeof(float));
    return;
  }
  std::int64_t i = 0;
  for (; i + lanes <= width; i += lanes) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
  if (i < width) store_first(load_overhanging(d, from + i), d, width - i, to + i);
}

template <bool Stores>
HWY_INLINE void convert_booleans(float* words, std::uint8_t* flags, std::int64_t stride, std::int64_t width) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const hn::Rebind<std::uint8_t, Floats> d8;
  std::int64_t i = 0;
  for (; stride == 1 && i + lanes <= width; i += lanes) {
    if constexpr (Stores) {
      hn::StoreU(hn::DemoteTo(d8, hn::ConvertTo(di, hn::LoadU(d, words + i))), d8, flags + i);
    } else {
      hn::StoreU(hn::ConvertTo(d, hn::PromoteTo(di, hn::LoadU(d8, flags + i))), d, words + i);
    }
  }
  for (; i < width; ++i) {
    if constexpr (Stores) {
      flags[i * stride] = words[i] != 0 ? 1 : 0;
    } else {
      words[i] = flags[i * stride];
    }
  }
}

/// Moves one row, or rows that lie side by side in the tensor.
template <bool Stores>
HWY_INLINE void transfer_rows(const Call& call, float* words, std::byte* tensor, std::int64_t offset,
                              std::int64_t rows) {
  const TensorSide& side = call.tensor;
  std::int64_t width = call.width;
  if (call.lines == 1 && side.row_stride == width && call.out.row_stride == width) width *= std::exchange(rows, 1);
  const std::int64_t column_stride = call.width == 1 ? 1 : side.column_stride;
  for (; rows > 0; --rows, words += call.out.row_stride, offset += side.row_stride) {
    for (std::int64_t line = 0; line < call.lines; ++line) {
      float* here = words + line * call.out.stride;
      const std::int64_t at = offset + line * side.line_stride;
      if (side.is_boolean) {
        convert_booleans<Stores>(here, reinterpret_cast<std::uint8_t*>(tensor) + at, column_stride, width);
      } else if constexpr (Stores) {
        copy_words(reinterpret_cast<float*>(tensor) + at, column_stride, here, 1, width);
      } else {
        copy_words(here, 1, reinterpret_cast<float*>(tensor) + at, column_stride, width);
      }
    }
  }
}

/// A load or a store between `out` and the tensor.
template <bool Stores>
void transfer(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const TensorSide& side = call.tensor;
  const RowMap& map = *side.map;
  float* words = call.out.at(cursor);
  if (map.steps == nullptr)
    return transfer_rows<Stores>(call, words, side.data, side.offset(0, map.first_row + cursor), rows);
  if (side.chunk != nullptr) {
    if (side.chunk == reinterpret_cast<std::byte*>(call.out.data)) return;
    return transfer_rows<Stores>(call, words, side.chunk, cursor * side.row_stride, rows);
  }
  for (const std::int64_t end = cursor + rows; cursor < end;) {
    const std::int64_t row = map.rows[cursor];
    const std::int64_t step = map.steps[cursor];
    const std::int64_t count = map.end_row == 0 || side.is_row_major ? 1 : std::min(end - cursor, map.end_row - row);
    // A state that is stored once is read from the previous step; see `Transfer::initial`.
    const bool reads_previous = !Stores && side.initial != nullptr;
    const bool is_initial = reads_previous && step == (side.stored_in_reverse ? map.lengths[row] - 1 : 0);
    const std::int64_t previous_step = side.stored_in_reverse ? step + 1 : step - 1;
    const std::int64_t offset =
        is_initial ? row * side.row_stride : side.offset(reads_previous ? previous_step : step, row);
    transfer_rows<Stores>(call, words, is_initial ? side.initial : side.data, offset, count);
    words += count * call.out.row_stride;
    cursor += count;
  }
}

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
